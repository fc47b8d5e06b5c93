"""Payload formats, shared by all transports. A payload is untrusted: it is never unpickled or evaluated."""

import re
from typing import Any

import orjson

from collectors.formats import celery, packing, plain, sidekiq, stream
from collectors.formats.description import Description, moment

__all__ = ["celery", "describe", "enqueued_at", "is_stamped", "stream", "why_not_editable", "with_content"]

MAX_EDITABLE = 500_000
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")


def describe(body: bytes) -> Description:
    """Never raises, whatever the bytes."""
    if values := stream.split(body):
        content, value = stream.as_json(values)
    else:
        value = _parsed(celery.unwrapped(content := packing.decompressed(body)))
    if celery.is_envelope(value):
        return celery.describe(value)
    if sidekiq.is_job(value) and "jid" in value:
        return sidekiq.describe(content, value)
    return plain.describe(body, content, value)


def with_content(body: bytes, content: bytes) -> bytes:
    """The payload with other content in place of what `describe` found. Raises ValueError, with a reason."""
    if why := why_not_editable(body):
        raise ValueError(why)
    if _parsed(describe(body).content) is not None:
        try:
            orjson.loads(content)
        except orjson.JSONDecodeError as error:
            raise ValueError(f"It was JSON, and this is not: {error}.") from None
    if stream.split(body):
        return stream.join(stream.from_json(content))
    return celery.with_content(body, content) if celery.is_envelope(_parsed(celery.unwrapped(body))) else content


def why_not_editable(body: bytes) -> str:
    if len(body) > MAX_EDITABLE:
        return f"A payload over {MAX_EDITABLE:,} bytes cannot be edited."
    value = _parsed(celery.unwrapped(body))
    if celery.is_envelope(value) and value.get("content-type") != "application/json":
        return "Only a task that was sent as JSON can be edited."
    try:
        is_text = all(not _CONTROL.search(part.decode()) for part in stream.split(body) or [body])
    except UnicodeDecodeError:
        is_text = False
    return "" if is_text else "Only text can be edited."


def is_stamped(body: bytes) -> bool:
    """A quick test, which spares most payloads from being parsed."""
    return celery.HEADER_MARK in body or b'"enqueued_at"' in body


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
