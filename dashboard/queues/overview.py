"""The table of all queues: filtered, sorted and cut to a page."""

import time
from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from django.http import QueryDict

from dashboard.alerts.standing import Standing, State
from dashboard.live.parts import Part
from dashboard.paging import Page
from dashboard.queues import charts, history, status
from dashboard.queues.status import Status

SPARKLINE_SECONDS = 600

# What each column sorts by, largest first. Unknown comes last in either direction.
_NUMBERS: dict[str, Callable[[Status], float | None]] = {
    "depth": lambda queue: None if queue.info.is_dlq else queue.reading.depth,
    "age": lambda queue: None if queue.info.is_dlq else queue.age,
    "in_flight": lambda queue: None if queue.info.is_dlq else queue.reading.in_flight,
    "dead": lambda queue: queue.dead,
}
_COLUMNS = {
    "state": "State",
    "name": "Queue",
    "depth": "Depth",
    "age": "Oldest",
    "in_flight": "In flight",
    "dead": "Dead",
}


class Line(NamedTuple):
    queue: Status
    state: State
    alerts: dict[str, str]  # The worst alert state on each metric.
    thresholds: dict[str, str]
    sparkline: tuple[str, str]


def _context(query: QueryDict) -> dict[str, Any]:
    sources, standing = status.all_sources(), Standing()
    everything = status.of_sources(sources)
    queues = _matching(everything, query.get("q", ""))
    sort = query.get("sort", "")
    column, reverse = (
        (sort.removeprefix("-"), sort.startswith("-")) if sort.removeprefix("-") in _COLUMNS else ("state", False)
    )
    _sort(queues, column, reverse, standing)
    page = Page.of(query, len(queues))
    shown = queues[page.start : page.end]
    sparklines = _sparklines(shown)
    return {
        "lines": [
            Line(queue, standing.state(queue), standing.alerts(queue), standing.lowest(queue), sparklines[queue.id])
            for queue in shown
        ],
        "page": page,
        "columns": [
            {
                "name": name,
                "label": label,
                "next": f"-{name}" if name == column and not reverse else name,
                "order": name == column and ("descending" if (name in _NUMBERS) != reverse else "ascending"),
            }
            for name, label in _COLUMNS.items()
        ],
        "sparkline_width": SPARKLINE_SECONDS // min(history.TIERS),
        "has_queues": bool(everything),
        "searching": any(not source.discovered and not source.error for source in sources),
        "several_sources": len(sources) > 1,
    }


def _matching(queues: list[Status], text: str) -> list[Status]:
    """Those with every word in their name, kind or source."""
    if not (words := text.casefold().split()):
        return list(queues)
    labels = (f"{q.title} {q.info.kind} {q.source.name}{' dlq' * q.info.is_dlq}".casefold() for q in queues)
    return [queue for queue, label in zip(queues, labels, strict=True) if all(word in label for word in words)]


def _sort(queues: list[Status], column: str, reverse: bool, standing: Standing) -> None:
    queues.sort(key=lambda queue: (queue.info.name.casefold(), queue.id), reverse=reverse and column == "name")
    if number := _NUMBERS.get(column):
        sign = 1 if reverse else -1
        queues.sort(key=lambda queue: float("inf") if (value := number(queue)) is None else sign * value)
    elif column == "state":
        queues.sort(key=lambda queue: (standing.rank(queue), *_trouble(queue)), reverse=reverse)


def _trouble(queue: Status) -> tuple[int, int]:
    """Orders queues of one state. It looks only at magnitudes, so that busy rows do not swap places every second."""
    if queue.info.is_dlq:
        return -bool(queue.dead), -_digits(queue.dead)
    return -int((queue.age or 0) // 60).bit_length(), -_digits((queue.reading.depth or 0) // 10)


def _digits(number: int | None) -> int:
    return len(str(number)) if number else 0


def _sparklines(queues: list[Status]) -> dict[int, tuple[str, str]]:
    window = history.Window.ending(time.time(), SPARKLINE_SECONDS)
    drawn = {}
    for _, grouped in groupby(sorted(queues, key=_source_id), _source_id):
        group = list(grouped)
        series = history.series(group[0].source, [queue.id for queue in group], window)
        for queue in group:
            metric = history.METRICS.index("dead" if queue.info.is_dlq else "depth")
            drawn[queue.id] = charts.sparkline([values[metric] for values in series[queue.id]])
    return drawn


def _source_id(queue: Status) -> int:
    return queue.source.pk


OVERVIEW = Part("queues/table.html", _context, ("queues", "alerts"))
