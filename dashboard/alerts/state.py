"""An alert's next state, as a pure function of a reading and the time."""

from typing import NamedTuple

from dashboard.alerts.models import Alert, Metric, Rule
from dashboard.queues.status import Status

State = Alert.State


class Bounds(NamedTuple):
    """What is known of a value. None is unknown."""

    at_least: float | None
    at_most: float | None


def measure(queue: Status, metric: str) -> Bounds:
    if metric == Metric.AGE:
        return Bounds(queue.age, queue.age_at_most)
    if metric == Metric.DEAD:
        return Bounds(queue.dead, queue.dead)
    reading = queue.reading
    value = getattr(reading, metric)
    # Some counts are always lower bounds. An alert on one could never end, but for the queue running empty.
    empty = value == 0 and reading.depth == 0
    return Bounds(value, None if metric in reading.lower_bounds and not empty else value)


def next_state(rule: Rule, state: str | None, breached_for: float, value: Bounds) -> str | None:
    """None is "no alert". Only proof changes a state, so missing data neither fires nor resolves."""
    if state == State.FIRING:
        if value.at_most is None:
            return state
        clear = value.at_most <= rule.above if rule.clear_below is None else value.at_most < rule.clear_below
        return State.RESOLVED if clear else state
    if value.at_least is None:
        return state
    if value.at_least <= rule.above:
        return None
    return State.FIRING if breached_for >= rule.for_seconds else State.PENDING
