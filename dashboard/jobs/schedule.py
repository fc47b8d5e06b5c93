import threading
import time

from django.db import transaction
from django.db.models import Q

from dashboard import sql
from dashboard.jobs.models import Job, Kind

# Saves a runner in this process from waiting for its next look at the table.
changed = threading.Event()


def schedule(kind: Kind, *targets: int, at: float | None = None) -> None:
    """Have each job run by this time. One that is running runs once more."""
    now = time.time()
    sql.insert(
        Job,
        ("kind", "target", "due_at", "scheduled_at", "home", "lease"),
        [(kind.value, target, now if at is None else at, now, "", "") for target in targets],
        "ON CONFLICT (kind, target) DO UPDATE SET due_at = excluded.due_at, scheduled_at = excluded.scheduled_at"
        " WHERE jobs_job.due_at IS NULL OR jobs_job.due_at > excluded.due_at",
    )
    transaction.on_commit(changed.set)


def claimable(at: float) -> Q:
    """Jobs that are due, or whose runner has died."""
    return Q(leased_until=None, due_at__lte=at) | Q(leased_until__lt=at)
