import time

from dashboard.alerts import notices
from dashboard.alerts.models import Delivery, Rule
from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from tests.support.watching import run_job


def rule(**fields):
    return Rule.objects.create(**{"name": "Backlog", "queues": "JOB*", "metric": "depth", "above": 2, **fields})


def tell(later=notices.GATHER_SECONDS):
    """Do all that the outbox would have done so many seconds from now."""
    schedule(Kind.MAIL, notices.COMPOSE)
    lease = Lease.claim(Kind.MAIL, notices.COMPOSE)
    notices.compose(lease, time.time() + later)
    lease.run(lambda _: None)
    Delivery.objects.exclude(due_at=None).update(due_at=0)
    for job in (notices.SEND_MAIL, notices.SEND_CHANNELS):
        run_job(Kind.MAIL, job)
