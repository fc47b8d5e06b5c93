"""A message's AMQP properties as JSON values, and back, with nothing lost.

Client libraries read every integer type as int, and bytes and text alike, so they cannot send a header as it came.
Here a value that JSON cannot tell apart is tagged with AMQP's letter for its type: {"$l": 5} is a 64-bit integer.
"""

import base64
import math
import re
from struct import Struct
from typing import Any
from urllib.parse import quote, unquote_to_bytes

Properties = dict[str, Any]

MAX_DEPTH = 20  # A table nested more deeply is kept as its bytes.

# In the order of their flags, from the highest bit. "" is a short string.
_FIELDS = {
    "content_type": "",
    "content_encoding": "",
    "headers": "F",
    "delivery_mode": "B",
    "priority": "B",
    "correlation_id": "",
    "reply_to": "",
    "expiration": "",
    "message_id": "",
    "timestamp": "T",
    "type": "",
    "user_id": "",
    "app_id": "",
    "cluster_id": "",
}
_FLAGGED = [(0x8000 >> index, name, kind) for index, (name, kind) in enumerate(_FIELDS.items())]
_INTEGERS = {
    kind: Struct(f">{code}") for kind, code in zip("bBsuIilLT", "bBhHiIqqQ", strict=True)
}  # fmt: skip
_OPAQUE = {"f": 4, "d": 8, "D": 5}  # By size. A double is a plain number wherever every database keeps it one.
_DOUBLE, _LENGTH, _FLAGS = Struct(">d"), Struct(">I"), Struct(">H")
# PostgreSQL's JSON takes neither NUL nor bytes that are not UTF-8. A name's "$" would pass for a tag.
_UNSAFE_IN_NAME = re.compile("[%$\0\udc80-\udcff]")


def decode(raw: bytes) -> Properties:
    properties: Properties = {}
    [flags], at = _FLAGS.unpack_from(raw), 2
    for flag, name, kind in _FLAGGED:
        if not flags & flag:
            continue
        if kind == "F":
            properties[name], at = _read_value("F", raw, at, 0)
        elif kind:
            [properties[name]], at = _INTEGERS[kind].unpack_from(raw, at), at + _INTEGERS[kind].size
        else:
            properties[name], at = _text(raw[at + 1 : at + 1 + raw[at]]), at + 1 + raw[at]
    return properties


def encode(properties: Properties) -> bytes:
    flags, parts = 0, []
    for flag, name, kind in _FLAGGED:
        if (value := properties.get(name)) is None:
            continue
        flags |= flag
        if kind == "F":
            parts.append(_value(value)[1:])
        elif kind:
            parts.append(_INTEGERS[kind].pack(value))
        else:
            parts.append(_short(value.encode() if isinstance(value, str) else base64.b64decode(value["$S"])))
    return _FLAGS.pack(flags) + b"".join(parts)


def number(value: Any) -> int | None:
    """An integer or a timestamp, of whichever type."""
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)).startswith("$"):
        [value] = value.values()
    return value if isinstance(value, int) else None


def _read_value(kind: str, raw: bytes, at: int, depth: int) -> tuple[Any, int]:
    if kind == "V":
        return None, at
    if kind == "t":
        return bool(raw[at]), at + 1
    if integer := _INTEGERS.get(kind):
        [value] = integer.unpack_from(raw, at)
        return value if kind == "I" else {f"${kind}": value}, at + integer.size
    if size := _OPAQUE.get(kind):
        if (
            kind == "d"
            and abs(value := _DOUBLE.unpack_from(raw, at)[0]) < 1e15
            and (value or math.copysign(1, value) > 0)
        ):
            return value, at + size
        return _tagged(kind, raw[at : at + size]), at + size
    end = at + 4 + _LENGTH.unpack_from(raw, at)[0]
    at += 4
    if kind == "S":
        return _text(raw[at:end]), end
    if kind == "x" or depth > MAX_DEPTH:
        return _tagged(kind, raw[at:end]), end
    if kind == "A":
        items = []
        while at < end:
            item, at = _read_value(chr(raw[at]), raw, at + 1, depth + 1)
            items.append(item)
        return items, end
    table = {}
    while at < end:
        past = at + 1 + raw[at]
        name = raw[at + 1 : past].decode(errors="surrogateescape")
        if _UNSAFE_IN_NAME.search(name):
            name = quote(raw[at + 1 : past])
        table[name], at = _read_value(chr(raw[past]), raw, past + 1, depth + 1)
    return table, end


def _text(raw: bytes) -> Any:
    try:
        return _tagged("S", raw) if b"\0" in raw else raw.decode()
    except UnicodeDecodeError:
        return _tagged("S", raw)


def _tagged(kind: str, raw: bytes) -> dict[str, str]:
    return {f"${kind}": base64.b64encode(raw).decode()}


def _value(value: Any) -> bytes:
    if isinstance(value, str):
        return b"S" + _long(value.encode())
    if value is None:
        return b"V"
    if isinstance(value, bool):
        return b"t\1" if value else b"t\0"
    if isinstance(value, int):
        return b"I" + _INTEGERS["I"].pack(value)
    if isinstance(value, float):
        return b"d" + _DOUBLE.pack(value)
    if isinstance(value, list):
        return b"A" + _long(b"".join(map(_value, value)))
    if len(value) == 1 and (tag := next(iter(value))).startswith("$"):
        kind, inner = str(tag[1]), value[tag]
        if kind in _INTEGERS:
            return kind.encode() + _INTEGERS[kind].pack(inner)
        return kind.encode() + (base64.b64decode(inner) if kind in _OPAQUE else _long(base64.b64decode(inner)))
    return b"F" + _long(b"".join([_short(unquote_to_bytes(name)) + _value(each) for name, each in value.items()]))


def _short(raw: bytes) -> bytes:
    return bytes([len(raw)]) + raw


def _long(raw: bytes) -> bytes:
    return _LENGTH.pack(len(raw)) + raw
