"""Series into SVG geometry. Pure: the templates draw it."""

import json
import math
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from collectors.units import format_duration
from dashboard import display
from dashboard.queues.history import DAY, HOUR, Window

MAX_COLUMNS = 500  # About one for every two pixels. More steps than this share columns, which show their peak.
_SECOND_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY)

Series = Sequence[int | None]


class Mark(NamedTuple):
    position: str  # A percentage of the plot's width or height.
    label: str


class Chart(NamedTuple):
    title: str
    columns: int
    line: str
    area: str
    gaps: list[tuple[int, int]]  # First column and width.
    y_ticks: list[Mark]
    x_ticks: list[Mark]
    thresholds: list[Mark]
    firings: list[tuple[str, str, str]]  # Each rule's name, and the left edge and width of its band.
    hover: str  # JSON: the first column's time, the seconds in each, and their values as text.


def paths(values: Series, top: float) -> tuple[str, str]:
    """A stepped line and the area under it, in a box one unit wide for each value and 100 high. None breaks both."""
    line, area, run = [], [], ""
    previous = None
    for x, value in enumerate([*values, None]):
        if value == previous:
            continue
        y = "" if value is None else f"{100 - value * 100 / top:.1f}"
        if previous is None:
            run = f"M{x} {y}"
            start = x
        elif value is None:
            line.append(f"{run}H{x}")
            area.append(f"{run}H{x}V100H{start}Z")
        else:
            run += f"H{x}V{y}"
        previous = value
    return "".join(line), "".join(area)


def sparkline(values: Series) -> tuple[str, str]:
    return paths(values, max(filter(None, values), default=1))


def chart(
    title: str,
    values: Series,
    window: Window,
    thresholds: Sequence[tuple[str, float]],
    firings: Sequence[tuple[str, Any, float | None]],
    zone: tzinfo,
    *,
    seconds: bool,
) -> Chart:
    group = next(
        size for size in range(1, len(values) + 1) if len(values) <= MAX_COLUMNS * size and not len(values) % size
    )
    columns = [
        max((value for value in values[start : start + group] if value is not None), default=None)
        for start in range(0, len(values), group)
    ]
    text: Callable[[float], str] = format_duration if seconds else display.count
    highest = max([1, *filter(None, columns), *(level for _, level in thresholds)])
    step = _nice_step(highest / 3, seconds=seconds)
    top = (int(highest // step) + 1) * step

    def height(value: float) -> str:
        return f"{100 - value * 100 / top:.2f}%"

    return Chart(
        title,
        len(columns),
        *paths(columns, top),
        _gaps(columns),
        [Mark(height(tick), text(tick) if seconds else _short(tick)) for tick in range(0, top + 1, step)],
        _time_ticks(window, zone),
        [Mark(height(level), f"{name}: above {text(level)}") for name, level in thresholds],
        [_band(*firing, window) for firing in firings],
        json.dumps([window.start, window.step * group, [None if value is None else text(value) for value in columns]]),
    )


def _band(name: str, start: float, end: float | None, window: Window) -> tuple[str, str, str]:
    left, right = (
        100 * (max(at, window.start) - window.start) / (window.end - window.start) for at in (start, end or window.end)
    )
    return name, f"{min(left, 99.7):.2f}%", f"{max(right - left, 0.3):.2f}%"


def _gaps(columns: Series) -> list[tuple[int, int]]:
    gaps: list[tuple[int, int]] = []
    for x, value in enumerate(columns):
        if value is None:
            gaps.append((gaps[-1][0], gaps.pop()[1] + 1) if gaps and sum(gaps[-1]) == x else (x, 1))
    return gaps


def _nice_step(least: float, *, seconds: bool) -> int:
    if seconds and least <= DAY:
        return next(step for step in _SECOND_STEPS if step >= least)
    unit = DAY if seconds else 1
    power: int = 10 ** max(0, math.floor(math.log10(least / unit)))
    return unit * next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least / unit)


def _short(value: int) -> str:
    for size, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return str(value)


def _time_ticks(window: Window, zone: tzinfo) -> list[Mark]:
    """At round times on the viewer's own clock."""
    span = window.end - window.start
    first = datetime.fromtimestamp(window.start, zone).replace(hour=0, minute=0, second=0)
    if span > 60 * DAY:
        days = (first + timedelta(days=day) for day in range(span // DAY + 2))
        ticks, pattern = [day for day in days if day.day == 1 and day.month % 3 == 1], "%b %Y"
    else:
        step = next((step for step in _SECOND_STEPS if step >= span / 5), math.ceil(span / 5 / DAY) * DAY)
        ticks = [first + timedelta(seconds=offset) for offset in range(0, span + DAY + step, step)]
        pattern = "%b %-d" if step >= DAY else "%H:%M"
    shares = ((tick, (tick.timestamp() - window.start) * 100 / span) for tick in ticks)
    return [Mark(f"{share:.2f}%", tick.strftime(pattern)) for tick, share in shares if 2 <= share <= 97]
