"""What a queue's name says about it."""

import re

_DLQ = rb"(?:dlq|dead[-_]?letters?(?:[-_]?queue)?)"
_SUFFIXED = re.compile(rb"(.+?)[:._-]" + _DLQ + rb"(\.fifo)?", re.IGNORECASE | re.DOTALL)
_PREFIXED = re.compile(_DLQ + rb":(.+)()", re.IGNORECASE | re.DOTALL)
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def work_queue_of(name: bytes) -> bytes | None:
    """`jobs` for `jobs:dlq`. None unless the name is unmistakably a DLQ's: `jobs:failed` may be real work."""
    match = _SUFFIXED.fullmatch(name) or _PREFIXED.fullmatch(name)
    return match[1] + (match[2] or b"") if match else None


def printable(raw: bytes) -> str:
    """One line that is safe in a terminal, a mail header and a database, whatever the bytes."""
    text = raw.decode(errors="backslashreplace")
    return text if text.isprintable() else text.translate(_CONTROLS)
