"""Times as people type them. Pure."""

import re
from datetime import datetime, time, timedelta

from collectors.units import parse_duration


def parse(text: str, now: datetime) -> float:
    """From "now", "15m" (ago), "14:30" (the latest such time), or a date, perhaps with a time. `now` gives the zone."""
    text = text.lower()
    try:
        if re.fullmatch(r"\d{1,2}:\d\d(:\d\d)?", text):
            at = datetime.combine(now, time.fromisoformat(text.zfill(5 if text.count(":") == 1 else 8)), now.tzinfo)
            return (at - timedelta(days=at > now)).timestamp()
        if re.match(r"\d{4}-", text):
            at = datetime.fromisoformat(text.upper())
            return at.replace(tzinfo=at.tzinfo or now.tzinfo).timestamp()
        if text == "now":
            return now.timestamp()
        if not (span := text.removeprefix("now-").removeprefix("-").removesuffix(" ago")).isdecimal():
            return now.timestamp() - parse_duration(span)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"“{text}” is not a time such as 15m (ago), 14:30, 2027-01-02 or 2027-01-02T14:30.")
