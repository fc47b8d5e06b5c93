"""Whether Queuewatch itself works. A broker that is down is not our failure, and has its own alert."""

import time

from dashboard import outages
from dashboard.alerts import outbox
from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import claimable
from dashboard.queues import status

OVERDUE_SECONDS = 60
HUNG_SECONDS = 300  # For a sample that began and has not ended.


def stalled() -> dict[str, bool]:
    now = time.time()
    overdue = Job.objects.filter(claimable(now - OVERDUE_SECONDS))
    hung = any(
        now - (each.attempted_at or each.created_at) > HUNG_SECONDS + 3 * each.interval for each in status.all_sources()
    )
    return {
        "database": outages.recent(outages.DATABASE) is not None,
        "sampling": hung or overdue.filter(kind=Kind.SAMPLE).exists(),
        "delivery": outbox.has_stalled() or overdue.filter(kind=Kind.MAIL).exists(),
    }
