"""A stream entry as one payload: its fields and values in order, repeats included, in Redis's own array encoding."""

import json
import re
from collections.abc import Sequence
from typing import Any

import orjson
from hiredis import Reader, pack_command

_NEXT = re.compile(r"\s*[,:]?\s*(?=[^\s}])")
MARK = b"\0stream\0"


def join(values: Sequence[bytes]) -> bytes:
    packed: bytes = pack_command(tuple(values))  # type: ignore[arg-type]
    return MARK + packed


def split(body: bytes) -> list[bytes] | None:
    """None if it is not a stream entry."""
    if not body.startswith(MARK):
        return None
    reader = Reader()
    reader.feed(body, len(MARK))
    try:
        values = reader.gets()
    except Exception:  # hiredis has an error class for each kind of nonsense.
        return None
    is_entry = isinstance(values, list) and values and len(values) % 2 == 0
    return values if is_entry and all(isinstance(value, bytes) for value in values) else None


def as_json(values: Sequence[bytes]) -> tuple[bytes, dict[str, Any]]:
    """To show, as text and parsed. A value that is itself a JSON object or array appears as that."""
    members, parsed = [], {}
    for at in range(0, len(values), 2):
        name, raw = values[at].decode(errors="backslashreplace"), values[at + 1]
        try:
            value = orjson.loads(raw) if raw[:1] in b"{[" else None
        except orjson.JSONDecodeError:
            value = None
        if value is None:
            raw = orjson.dumps(value := raw.decode(errors="backslashreplace"))
        members.append(b"%s:%s" % (orjson.dumps(name), raw))
        parsed[name] = value
    return b"{%s}" % b",".join(members), parsed


def from_json(content: bytes) -> list[bytes]:
    """The reverse of `as_json`. Raises ValueError, with a reason."""
    # Fields may repeat, and numbers must stay as written, so values are taken from the text one by one.
    decoder, text, values = json.JSONDecoder(), content.decode().strip(), []
    if not (isinstance(parsed := json.loads(text), dict) and parsed):
        raise ValueError("A stream entry must stay a JSON object with at least one field.")
    at = 1
    while match := _NEXT.match(text, at):
        value, at = decoder.raw_decode(text, match.end())
        values.append((value if isinstance(value, str) else text[match.end() : at]).encode())
    return values
