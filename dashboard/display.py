"""How numbers and times read, in pages, mails and the terminal alike. Every template has these filters."""

from datetime import UTC, datetime

from django import template
from django.utils import timezone

from collectors.formats.secrets import mask
from collectors.units import format_duration

register = template.Library()

UNKNOWN = "\N{EN DASH}"


@register.filter
def count(value: float | None, at_least: bool = False) -> str:
    return UNKNOWN if value is None else f"{'≥ ' if at_least else ''}{int(value):,}"


@register.filter
def rate(per_second: float | None) -> str:
    if per_second is None:
        return UNKNOWN
    return f"{per_second:,.0f}/s" if abs(per_second) >= 10 or not per_second else f"{per_second:.2g}/s"


@register.filter
def duration(seconds: float | None) -> str:
    return UNKNOWN if seconds is None else format_duration(max(seconds, 0))


@register.filter
def exact_duration(seconds: float) -> str:
    return format_duration(seconds, exact=True)


@register.filter
def when(at: float | None, pattern: str = "%b %-d, %H:%M:%S") -> str:
    """In the viewer's zone."""
    return UNKNOWN if at is None else datetime.fromtimestamp(at, timezone.get_current_timezone()).strftime(pattern)


register.filter("masked", mask)


def rfc3339(at: float | None) -> str | None:
    if at is None:
        return None
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
