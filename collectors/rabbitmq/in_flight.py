"""Bounds how long a queue has had some message in flight, which RabbitMQ does not know itself. Pure."""

from collectors.rabbitmq.queues import Queue


class InFlight:
    def __init__(self) -> None:
        self._mark: tuple[int, float] | None = None  # The count of deliveries at a time.

    def since(self, queue: Queue, now: float) -> float | None:
        """If more are in flight than were delivered after some time, one of them was taken before it."""
        if not queue.unacked or queue.delivered is None:
            self._mark = None
            return None
        if not (self._mark and 0 <= queue.delivered - self._mark[0] < queue.unacked):
            self._mark = queue.delivered, now
        return self._mark[1]
