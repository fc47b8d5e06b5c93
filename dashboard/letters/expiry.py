"""When a broker that keeps messages only for a time will delete a DLQ's letters."""

import time

from django.db.models import Min

from dashboard.letters import store
from dashboard.letters.models import Letter
from dashboard.queues.status import Status

# Letters are about to expire within a day, or the last quarter of a short retention.
SOON_SECONDS = 86400
SOON_SHARE = 0.25


def of(letter: Letter, dlq: Status) -> float | None:
    in_dlq = letter.state == Letter.State.PRESENT
    return letter.sent_at + dlq.info.retention if in_dlq and letter.sent_at and dlq.info.retention else None


def seconds_left(dlq: Status) -> float | None:
    """None unless the broker is about to delete a letter."""
    if not (retention := dlq.info.retention) or not (dlq.reading.depth or dlq.reading.in_flight):
        return None
    now = time.time()
    scanned = store.present(dlq.id).filter(sent_at__gt=now - retention).aggregate(at=Min("sent_at"))["at"]
    # The broker's age starts at the move to the DLQ, so the first send may have been earlier still.
    first_sent = min(filter(None, (scanned, dlq.reading.oldest_by)), default=now)
    left = max(0, first_sent + retention - now)
    return left if left <= min(SOON_SECONDS, retention * SOON_SHARE) else None
