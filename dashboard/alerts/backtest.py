"""When a rule would have fired, going by the stored history."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dashboard.alerts.flows import NEW_SECONDS
from dashboard.alerts.models import Metric, Override, Rule
from dashboard.alerts.state import Bounds, Levels, State, next_state
from dashboard.queues import history, status
from dashboard.queues.history import DAY, HOUR, Window
from dashboard.queues.models import Source
from dashboard.queues.status import Status

RANGES = {"3h": 3 * HOUR, "2d": 2 * DAY, "30d": 30 * DAY}
DEFAULT_RANGE = "2d"
MAX_QUEUES = 100
DRAINING_STEPS_SECONDS = 60

# The history that each metric is worked out from. The others have none.
STORED = {
    Metric.DEPTH: "depth",
    Metric.AGE: "age",
    Metric.IN_FLIGHT: "in_flight",
    Metric.DEAD: "dead",
    Metric.NEW_DEAD: "dead",
    Metric.NOT_DRAINING: "depth",
}


class Period(NamedTuple):
    start: float
    end: float | None  # None if it would be firing still.
    queue: Status


class TryOut(NamedTuple):
    rule: Rule
    matches: list[Status]  # The deepest first.
    sources: list[Source]
    tried: int  # How many of the matches. Some metrics have no history.
    periods: list[Period]


def try_out(rule_id: int | None, fields: Mapping[str, Any], seconds: int | None) -> TryOut:
    """What a rule form's fields would cover and, given how far to look back, when they would have fired."""
    rule = Rule(pk=rule_id, **{name: value for name, value in fields.items() if name != "channels"})
    sources = status.all_sources()
    matches = sorted(
        filter(rule.covers, status.of_sources(sources)), key=lambda queue: (-(queue.reading.depth or 0), queue.title)
    )
    tried = matches[:MAX_QUEUES] if seconds and rule.metric in STORED else []
    found = periods(rule, tried, seconds) if seconds and tried else []
    return TryOut(rule, matches, list(filter(rule.covers_source, sources)), len(tried), found)


def periods(rule: Rule, queues: Sequence[Status], seconds: int) -> list[Period]:
    """The newest first."""
    window, column = Window.ending(time.time(), seconds), history.METRICS.index(STORED[Metric(rule.metric)])
    overrides = dict(Override.objects.filter(rule_id=rule.pk or 0).values_list("queue_id", "above"))
    found = []
    series: dict[int, list[history.Values]] = {}
    for source in {queue.source for queue in queues}:
        series |= history.series(source, [queue.id for queue in queues if queue.source == source], window)
    for queue in queues:
        values = [each[column] for each in series[queue.id]]
        levels = Levels.of(rule, overrides.get(queue.id))
        found += [Period(*span, queue) for span in firings(levels, _derived(rule.metric, values, window.step), window)]
    return sorted(found, key=lambda period: -period.start)


def firings(levels: Levels, values: Sequence[int | None], window: Window) -> Iterator[tuple[float, float | None]]:
    state: str | None = None
    since = fired_at = 0
    sustaining = None  # The last value known to keep it firing. Most steps repeat the one before.
    for at, value in zip(range(window.start, window.end, window.step), values, strict=True):
        if (state is None and (value or 0) <= levels.above) or (value == sustaining and state == State.FIRING):
            continue
        since = since if state else at
        before, state = state, next_state(levels, state, at - since, Bounds(value, value))
        if state == State.FIRING:
            sustaining, fired_at = value, fired_at if before == State.FIRING else at
        elif state == State.RESOLVED:
            yield fired_at, at
            state = None
    if state == State.FIRING:
        yield fired_at, None


def _derived(metric: str, values: list[int | None], step: int) -> list[int | None]:
    if metric == Metric.NOT_DRAINING:
        earlier = [None] * max(1, DRAINING_STEPS_SECONDS // step) + values
        return [
            None if now is None or then is None else now * (now >= then)
            for now, then in zip(values, earlier, strict=False)
        ]
    if metric != Metric.NEW_DEAD:
        return values
    reach, last, totals = max(1, NEW_SECONDS // step), None, [0]
    for value in values:
        totals.append(totals[-1] + (0 if value is None or last is None else max(0, value - last)))
        last = last if value is None else value
    return [
        None if value is None else min(value, totals[at + 1] - totals[max(0, at + 1 - reach)])
        for at, value in enumerate(values)
    ]
