"""What is stuck in a queue. The sampler looks while the queue's page is open, so that no page waits for a broker."""

import time
from typing import Any

from collectors.contract import BrokerError, Peek, Sighting
from collectors.formats.secrets import mask
from dashboard.jobs.lease import Lease
from dashboard.live.topics import publish
from dashboard.queues import sources, status
from dashboard.queues.models import Glimpse, Source
from dashboard.queues.status import Status

EVERY_SECONDS = 3
KEEP_SECONDS = 120  # They quote payloads, and are of no use once old.
TASKS_SHOWN = 8


def take(lease: Lease, source: Source) -> None:
    now = time.time()
    due = source.queue_set.filter(watched_until__gt=now, is_dlq=False).exclude(glimpse__at__gt=now - EVERY_SECONDS)
    for queue_id in due.values_list("id", flat=True):
        if not (queue := status.of_source(source).get(queue_id)) or queue.error:
            continue
        peek, error = None, ""
        try:
            peek = sources.collector_for(source).peek(queue.info)
        except BrokerError as refusal:
            error = str(refusal)
        with lease.writing():
            Glimpse.objects.update_or_create(queue_id=queue_id, defaults={"at": now, "peek": peek, "error": error})
            publish("queues")


def erase(now: float) -> None:
    Glimpse.objects.filter(at__lt=now - KEEP_SECONDS).delete()


def context(queue: Status) -> dict[str, Any]:
    glimpse = Glimpse.objects.filter(pk=queue.id, at__gt=time.time() - KEEP_SECONDS).first()
    if not glimpse or not glimpse.peek or queue.error:
        return {"glimpse": glimpse}
    peek = Peek(*glimpse.peek)

    def aged(sightings: Any) -> list[tuple[Sighting, float | None]]:
        found = [Sighting(task, mask(summary), *rest) for task, summary, *rest in sightings]
        return [(each, each.since and glimpse.at - each.since) for each in found]

    sampled = sum(count for _, count in peek.mix)
    return {
        "glimpse": glimpse,
        "waiting": aged(peek.waiting),
        "in_flight": aged(peek.in_flight),
        "mix": peek.mix[:TASKS_SHOWN],
        "sampled": sampled,
        "consumers": peek.consumers,
    }
