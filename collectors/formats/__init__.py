"""Payload formats, shared by all transports. A payload is untrusted: it is never unpickled or evaluated."""

import orjson

from collectors.formats import celery, plain
from collectors.formats.description import Description


def describe(body: bytes) -> Description:
    """Never raises, whatever the bytes."""
    try:
        value = orjson.loads(body)
    except orjson.JSONDecodeError:
        value = None
    return celery.describe(value) if celery.is_envelope(value) else plain.describe(body, value)
