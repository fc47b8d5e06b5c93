"""How fast a queue is growing or draining, net of arrivals, over about the last minute. Pure."""

from typing import NamedTuple

from collectors.contract import Reading

HALF_WINDOW_SECONDS = 30  # Or three samples, if that is longer.
MIN_SECONDS = 10  # Anything shorter is noise.

Anchor = tuple[float, int, int | None]  # A time, and the depth and running count of arrivals then.


class Trend(NamedTuple):
    """Messages a second."""

    growth: float
    arriving: float | None

    @property
    def leaving(self) -> float | None:
        return None if self.arriving is None else max(0, self.arriving - self.growth)


def advance(
    anchors: tuple[Anchor, ...], before: Reading, after: Reading, at: float, interval: float
) -> tuple[Anchor, ...]:
    """The older and the newer reading to measure from. They stay as they are while a queue is idle."""
    if after.depth is None or "depth" in after.lower_bounds:
        return ()
    now, half = (at, after.depth, after.arrived), max(HALF_WINDOW_SECONDS, 3 * interval)
    if not anchors:
        return now, now
    if after.arrived is None or before.arrived is None or after.arrived < before.arrived:  # Its count is broken.
        anchors = tuple((then, depth, None) for then, depth, _ in anchors)
    older, newer = anchors
    if older[1:] == newer[1:] == now[1:]:
        return anchors
    if older[1:] == newer[1:] and at - newer[0] > 2 * half:  # It was idle until now, so it was the same a while ago.
        older = newer = (at - half, *newer[1:])
    return (newer, now) if at - newer[0] >= half else (older, newer)


def measure(anchors: tuple[Anchor, ...], reading: Reading, at: float) -> Trend | None:
    if not anchors or reading.depth is None or (seconds := at - anchors[0][0]) < MIN_SECONDS:
        return None
    _, depth, arrived = anchors[0]
    arriving = None if arrived is None or reading.arrived is None else (reading.arrived - arrived) / seconds
    return Trend((reading.depth - depth) / seconds, arriving)
