"""The table of all queues: filtered, sorted and cut to a page."""

import time
from itertools import groupby
from typing import Any, NamedTuple

from django.http import QueryDict

from dashboard.alerts.standing import Standing, State
from dashboard.live.parts import Part
from dashboard.paging import Page
from dashboard.queues import charts, history, listing, status
from dashboard.queues.status import Status

SPARKLINE_SECONDS = 600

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
    sort = query.get("sort", "")
    column, reverse = (
        (sort.removeprefix("-"), sort.startswith("-")) if sort.removeprefix("-") in _COLUMNS else ("state", False)
    )
    queues = listing.of(tuple(everything)).select(query.get("q", ""), column, reverse, standing)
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
                "order": name == column and ("descending" if (name in listing.NUMBERS) != reverse else "ascending"),
            }
            for name, label in _COLUMNS.items()
        ],
        "sparkline_width": SPARKLINE_SECONDS // min(history.TIERS),
        "has_queues": bool(everything),
        "searching": any(not source.discovered and not source.error for source in sources),
        "several_sources": len(sources) > 1,
    }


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
