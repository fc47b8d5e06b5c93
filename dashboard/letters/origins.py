"""A letter keeps the key of the queue that it died in. People know that queue by its name."""

from collections.abc import Callable
from functools import cache

from collectors.names import printable
from dashboard.queues import rows
from dashboard.queues.models import Source


def namer(dlq_id: int) -> Callable[[bytes | memoryview | None], str]:
    """Gives "" for an origin that is not known."""
    queues = rows.load(Source.everything.only("created_at", "revision").get(queue=dlq_id))

    @cache
    def name(key: bytes | memoryview | None) -> str:
        row = queues.get((key := bytes(key or b""), b""))
        return row.reading.queue.namespace + row.reading.queue.name if row else printable(key)

    return name
