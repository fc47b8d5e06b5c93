from datetime import UTC, datetime
from typing import Any, NamedTuple

from collectors.names import printable

LINE_LENGTH = 300  # More than a table cell can show.


class Description(NamedTuple):
    """What a payload says of itself. Every part may be empty."""

    task: str
    summary: str
    error: str
    died_at: float | None
    content: bytes  # The payload out of its envelope, to show and to search.


def line(value: Any) -> str:
    """A field's value as one short line. Anything but text is left out."""
    if not isinstance(value, str):
        return ""
    value = value[:LINE_LENGTH]
    return value if value.isprintable() else printable(" ".join(value.split()).encode())


def moment(value: Any) -> float | None:
    """Seconds since the epoch, from seconds, milliseconds or ISO 8601. None unless it falls in 2001 to 2286."""
    if isinstance(value, str):
        try:
            parsed = datetime.fromisoformat(value)
            value = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        except ValueError:
            return None
    if not isinstance(value, int | float):
        return None
    seconds = value / 1000 if value > 1e11 else float(value)
    return seconds if 1e9 <= seconds < 1e10 else None
