"""The JSON envelope in which kombu carries a Celery task on Redis."""

import base64
import json
import uuid
from typing import Any

import orjson

from collectors.formats.description import Description, line, moment


def is_envelope(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("body"), str)
        and isinstance(value.get("headers"), dict)
        and isinstance(value.get("properties"), dict)
        and isinstance(value["properties"].get("delivery_info"), dict)
    )


def describe(envelope: dict[str, Any]) -> Description:
    headers = envelope["headers"]
    arguments = [line(headers.get("argsrepr")), line(headers.get("kwargsrepr"))]
    summary = " ".join(part for part in arguments if part not in ("", "()", "[]", "{}"))
    content = summary.encode()
    # Any other body is shown by the description of it that the producer put in the headers.
    if envelope.get("content-type") == "application/json" and not headers.get("compression"):
        try:
            content = _body(envelope)
        except ValueError:
            content = envelope["body"].encode()
    return Description(line(headers.get("task")), summary, "", None, content)


def eta(envelope: dict[str, Any]) -> float:
    """When the task may start. 0 for at once."""
    return moment(envelope["headers"].get("eta")) or 0


def for_resending(raw: bytes, queue: str) -> bytes:
    """The same task, due now. Raises ValueError for anything that would crash the worker that fetched it."""
    try:
        valid = is_envelope(orjson.loads(raw))
        # Parsed again because orjson, which bounds the nesting, rounds big integers.
        envelope = json.loads(raw)
        if valid:
            _body(envelope)
    except (ValueError, RecursionError):
        valid = False
    if not valid:
        raise ValueError("It is not a Celery task, and would crash the worker that fetched it.")
    headers, properties = envelope["headers"], envelope["properties"]
    headers.update(
        {name: reset for name, reset in (("eta", None), ("expires", None), ("retries", 0)) if name in headers}
    )
    headers.pop("redelivered", None)
    properties.pop("expiration", None)
    # Two messages with one tag would share a slot in `unacked`, where one overwrites the other.
    properties["delivery_tag"] = str(uuid.uuid4())
    # Retries and restores follow this route, which may name the DLQ.
    properties["delivery_info"] = {"exchange": "", "routing_key": queue}
    return json.dumps(envelope).encode()


def _body(envelope: dict[str, Any]) -> bytes:
    body: str = envelope["body"]
    return base64.b64decode(body) if envelope["properties"].get("body_encoding") == "base64" else body.encode()
