"""Payload formats, shared by all transports. A payload is untrusted: it is never unpickled or evaluated."""

from typing import Any

import orjson

from collectors.formats import celery, plain, stream
from collectors.formats.description import Description, moment

__all__ = ["celery", "describe", "enqueued_at", "is_stamped", "stream"]


def describe(body: bytes) -> Description:
    """Never raises, whatever the bytes."""
    if values := stream.split(body):
        body = stream.as_json(values)
    value = _parsed(celery.unwrapped(body))
    return celery.describe(value) if celery.is_envelope(value) else plain.describe(body, value)


def is_stamped(body: bytes) -> bool:
    """A quick test, which spares most payloads from being parsed."""
    return celery.STAMP_BYTES in body or b'"enqueued_at"' in body


def enqueued_at(body: bytes) -> float | None:
    """When its producer says that it became due."""
    value = _parsed(body) if is_stamped(body) else None
    if celery.is_envelope(value):
        return celery.due_at(value)
    return moment(value.get("enqueued_at")) if isinstance(value, dict) else None


def _parsed(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
