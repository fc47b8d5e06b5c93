"""A lower bound on the age of a queue's oldest waiting message, which RabbitMQ does not know itself. Pure."""

from collectors.rabbitmq.queues import Queue
from collectors.redis.arrivals import Arrivals

SKEW_SECONDS = 5  # A queue's length and its running counts are published at different moments.


class Age:
    def __init__(self) -> None:
        self._arrivals = Arrivals()
        self._before: Queue | None = None
        self._empty_at = 0.0

    def look(self, queue: Queue, now: float, *, is_dlq: bool, dead_lettered_into: bool) -> float | None:
        """A time by which that message had arrived."""
        before, self._before = self._before, queue
        length, left = _flow(queue, is_dlq)
        if not length:
            self._arrivals = Arrivals()
            self._empty_at = self._empty_at if length is None else now
            return None
        settings, by = queue.settings, None
        counts_arrivals = queue.published is not None and not dead_lettered_into
        drops = settings.is_capped or settings.message_ttl is not None
        if counts_arrivals or (not drops and (queue.consumers == 0 or left is not None)):
            arrived = None
            if before and (length_before := _flow(before, is_dlq)[0]) is not None:
                # Each way of counting misses some. Counting too many only makes the bound lower.
                published = _rise(before.published, queue.published)
                arrived = min(length, max(published, length - length_before + _rise(_flow(before, is_dlq)[1], left)))
            by = (self._arrivals.look(length, arrived, now, now)[0] or now) + SKEW_SECONDS
        else:
            self._before = None
        if queue.head_at and queue.unacked == 0 and not is_dlq:
            # A message that was sent again keeps its first timestamp, which is in whole seconds.
            stamped = max(queue.head_at + 1, self._empty_at)
            return min(by or stamped, stamped)
        return by


def _flow(queue: Queue, is_dlq: bool) -> tuple[int | None, int | None]:
    """Its length, and its count of departures. A letter that a scan has in hand has not left."""
    return (queue.total, queue.acked) if is_dlq else (queue.ready, queue.delivered)


def _rise(before: int | None, after: int | None) -> int:
    """A count that has fallen began again."""
    return (after or 0) - (before or 0) if (after or 0) >= (before or 0) else after or 0
