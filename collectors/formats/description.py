from datetime import UTC, datetime
from typing import Any, NamedTuple

from collectors.names import printable

LINE_LENGTH = 300  # More than a table cell can show.
ERROR_LENGTH = 2000


class Description(NamedTuple):
    """What a payload says of itself. Every part may be empty."""

    task: str
    summary: str
    error: str
    died_at: float | None
    content: bytes  # The payload out of its envelope, to show and to search.
    identity: bytes  # What stays the same if it is redriven and dies again.
    shape: str = ""  # What kind of payload it is, for grouping those that have no error.
    traceback: str = ""
    caution: str = ""  # What to know before redriving it.


def line(value: Any, length: int = LINE_LENGTH) -> str:
    """A field's value as one short line. Anything but text is left out."""
    if not isinstance(value, str):
        return ""
    value = value[:length]
    return value if value.isprintable() else printable(" ".join(value.split()).encode(errors="backslashreplace"))


def error_line(kind: Any, message: Any) -> str:
    kind, message = line(kind), line(message, ERROR_LENGTH)
    return f"{kind}: {message}" if kind and message else kind or message


def moment(value: Any) -> float | None:
    """Seconds since the epoch, from seconds, milliseconds or ISO 8601. None unless it falls in 2001 to 2286."""
    if isinstance(value, str):
        try:
            if value.replace(".", "", 1).isdecimal():  # A stream's fields are all text.
                value = float(value)
            else:
                parsed = datetime.fromisoformat(value)
                value = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        except ValueError:
            return None
    if not isinstance(value, (int, float)):
        return None
    seconds = value / 1000 if value > 1e11 else float(value)
    return seconds if 1e9 <= seconds < 1e10 else None
