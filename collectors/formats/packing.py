"""Opens compressed and msgpack payloads for display, within limits."""

import bz2
import lzma
import zlib
from collections.abc import Callable
from typing import Any

import msgpack
import orjson

MAX_UNPACKED = 4_000_000  # A few kilobytes can expand to gigabytes.

_OPENERS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: zlib.decompressobj(31),
    **dict.fromkeys((b"\x78\x01", b"\x78\x9c", b"\x78\xda"), zlib.decompressobj),
    b"BZ": bz2.BZ2Decompressor,
    b"\xfd7": lambda: lzma.LZMADecompressor(memlimit=100_000_000),
}


def decompressed(data: bytes) -> bytes:
    """Up to the limit. What is not compressed, or is broken, comes back as it is."""
    if opener := _OPENERS.get(data[:2]):
        try:
            return bytes(opener().decompress(data, MAX_UNPACKED)) or data
        except (zlib.error, lzma.LZMAError, OSError, EOFError):
            pass
    return data


def msgpack_as_json(data: bytes) -> bytes:
    """Raises ValueError for what is not msgpack."""
    try:
        value = msgpack.unpackb(data, strict_map_key=False, unicode_errors="backslashreplace")
        return orjson.dumps(value, default=repr, option=orjson.OPT_NON_STR_KEYS)
    except (TypeError, msgpack.UnpackException) as error:
        raise ValueError(error) from None
