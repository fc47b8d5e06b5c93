"""What each kind of job does. Each answers when it is next due."""

import time
from collections.abc import Callable

from django.contrib.sessions.backends.db import SessionStore
from django.db import transaction

from collectors.contract import Access
from dashboard.alerts import evaluation, outbox
from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from dashboard.letters import retention, tending
from dashboard.live.hub import publish
from dashboard.queues import glimpses, history, removal, sampling
from dashboard.queues.models import Source

TIDY_SECONDS = 600


def sample(lease: Lease) -> float | None:
    due_at, source, changed = sampling.sample(lease)
    if source:
        glimpses.take(lease, source)
        dlqs = [row for row in changed if row.reading.queue.is_dlq]
        publish("queues", *(f"queue:{row.id}" for row in dlqs))
        if to_index := [row.id for row in dlqs if row.reading.queue.access == Access.INDEX]:
            with transaction.atomic():
                schedule(Kind.DLQ, *to_index)
        evaluation.evaluate(lease, source)
    return due_at


def schedule_all() -> None:
    """On starting, as settings may have changed."""
    sampling.request_sample(*Source.objects.values_list("id", flat=True))
    schedule(Kind.MAIL, 0)
    schedule(Kind.TIDY, 0)


def tidy(lease: Lease) -> float:
    now = time.time()
    history.prune(now)
    glimpses.erase(now)
    removal.forget_retired_queues(now)
    retention.erase(now)
    SessionStore.clear_expired()
    return now + TIDY_SECONDS


WORK: dict[Kind, Callable[[Lease], float | None]] = {
    Kind.SAMPLE: sample,
    Kind.DLQ: tending.tend,
    Kind.MAIL: outbox.deliver,
    Kind.TIDY: tidy,
}
