from hypothesis import given
from hypothesis import strategies as st

from dashboard.alerts.state import Bounds, Levels, next_state

states = st.sampled_from([None, "pending", "firing"])


def walk(levels, values):
    state, since, seen = None, 0, []
    for now, value in enumerate(values):
        since = since if state in ("pending", "firing") else now
        state = next_state(levels, None if state == "resolved" else state, now - since, Bounds(value, value))
        seen.append(state)
    return seen


def test_the_threshold_is_strict_and_the_hold_time_starts_over():
    assert walk(Levels(10, None, 2), [10, 11, 11, 10, 11, 11, 11, 10]) == [
        *(None, "pending", "pending", None, "pending", "pending", "firing", "resolved")
    ]


def test_a_recovery_threshold_stops_flapping():
    assert walk(Levels(100, 80, 0), [101, 99, 102, 98, 80, 79]) == ["firing"] * 5 + ["resolved"]


@given(states, st.integers(0, 100))
def test_missing_data_changes_nothing(state, breached_for):
    assert next_state(Levels(5, None, 10), state, breached_for, Bounds(None, None)) == state


@given(states, st.integers(0, 20))
def test_a_lower_bound_can_fire_and_never_resolves(state, at_least):
    after = next_state(Levels(5, None, 0), state, 0, Bounds(at_least, None))
    assert (after == "firing") == (state == "firing" or at_least > 5)
