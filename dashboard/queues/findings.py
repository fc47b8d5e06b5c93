"""What a queue's page says beside its numbers: how it can lose messages, and why a number is unknown."""

import time
from typing import NamedTuple

from django.db.models import Min

from collectors import why_unknown
from dashboard import display
from dashboard.queues.models import Queue
from dashboard.queues.status import Status

# Letters are about to expire within a day, or the last quarter of a short retention.
EXPIRY_SECONDS = 86400
EXPIRY_SHARE = 0.25


class Finding(NamedTuple):
    text: str
    code: str = ""


def of(queue: Status) -> list[Finding]:
    found = [Finding(*text.split("\n", 1)) for text in queue.info.findings]
    dlq = queue if queue.info.is_dlq else queue.dlq
    if dlq and (left := seconds_to_expiry(dlq)) is not None:
        found.insert(
            0, Finding(f"Letters in {dlq.title} are about to expire: the first in {display.duration(left)} at most.")
        )
    if queue.unserved:
        found.insert(0, Finding("Messages are waiting, and nothing is consuming them."))
    return found


def seconds_to_expiry(dlq: Status) -> float | None:
    """None unless the broker is about to delete a letter."""
    if not (retention := dlq.info.retention) or not (dlq.reading.depth or dlq.reading.in_flight):
        return None
    now = time.time()
    present = {"letter__left_at": None, "letter__state": "present", "letter__sent_at__gt": now - retention}
    scanned = Queue.objects.filter(pk=dlq.id, **present).aggregate(at=Min("letter__sent_at"))["at"]
    # The broker's age starts at the move to the DLQ, so the first send may have been earlier still.
    first_sent = min(filter(None, (scanned, dlq.reading.oldest_by)), default=now)
    left = max(0, first_sent + retention - now)
    return left if left <= min(EXPIRY_SECONDS, retention * EXPIRY_SHARE) else None


def unknowns(queue: Status) -> list[tuple[str, str]]:
    reading, reasons = queue.reading, why_unknown(queue.info.kind)
    if reading.depth is None or queue.info.is_dlq:  # Its error or its note has said why.
        return []
    numbers = {
        "age": ("Oldest", queue.age),
        "in_flight": ("In flight", reading.in_flight),
        "scheduled": ("Scheduled", reading.scheduled),
        "consumers": ("Consumers", reading.consumers),
        "dead": ("Dead", 0 if queue.dlq or queue.info.findings else None),
    }
    return [(label, reasons[name]) for name, (label, value) in numbers.items() if value is None and name in reasons]
