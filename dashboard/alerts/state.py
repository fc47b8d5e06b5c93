"""An alert's next state, as a pure function of a reading and the time."""

from typing import NamedTuple

from dashboard.alerts.models import Alert, Rule

State = Alert.State


class Bounds(NamedTuple):
    """What is known of a value. None is unknown."""

    at_least: float | None
    at_most: float | None


UNKNOWN = Bounds(None, None)


class Levels(NamedTuple):
    above: float
    clear_below: float | None
    for_seconds: float

    @classmethod
    def of(cls, rule: Rule, override: int | None = None) -> "Levels":
        """An override moves the recovery threshold in proportion."""
        if override is None:
            return cls(rule.above, rule.clear_below, rule.for_seconds)
        scaled = rule.clear_below * override / rule.above if rule.clear_below and rule.above and override else None
        return cls(override, scaled, rule.for_seconds)


def next_state(levels: Levels, state: str | None, breached_for: float, value: Bounds) -> str | None:
    """None is "no alert". Only proof changes a state, so missing data neither fires nor resolves."""
    if state == State.FIRING:
        if value.at_most is None:
            return state
        clear = value.at_most <= levels.above if levels.clear_below is None else value.at_most < levels.clear_below
        return State.RESOLVED if clear else state
    if value.at_least is None:
        return state
    if value.at_least <= levels.above:
        return None
    return State.FIRING if breached_for >= levels.for_seconds else State.PENDING
