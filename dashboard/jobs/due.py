"""Finds the jobs that are due, for whoever runs them or hands them out."""

import logging
import time
from typing import NamedTuple

from django.db import DatabaseError
from django.db.models import Q

from dashboard.jobs.lease import CLOCK_SLACK_SECONDS, LEASE_SECONDS
from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import claimable

log = logging.getLogger(__name__)


class Due(NamedTuple):
    kind: Kind
    target: int
    at: float
    home: str  # The runner that has the first claim to it, if there is one.


def within(seconds: float) -> list[Due]:
    """The longest due first. None while the database is down."""
    now = time.time()
    # After the clock is set back, these would wait until it had caught up.
    early = Q(scheduled_at__gt=now + CLOCK_SLACK_SECONDS)
    overlong = Q(leased_until__gt=now + LEASE_SECONDS + CLOCK_SLACK_SECONDS)
    found, has_stepped = [], False
    try:
        jobs = Job.objects.filter(claimable(now + seconds) | early | overlong)
        for kind, target, due_at, until, home, scheduled_at in jobs.values_list(
            "kind", "target", "due_at", "leased_until", "home", "scheduled_at"
        ):
            if scheduled_at > now + CLOCK_SLACK_SECONDS or (until or 0) > now + LEASE_SECONDS + CLOCK_SLACK_SECONDS:
                has_stepped = True
            elif until is None:
                found.append(Due(Kind(kind), target, due_at or 0, home))
            else:
                found.append(Due(Kind(kind), target, until, ""))
        if has_stepped:
            Job.objects.filter(early).update(due_at=now, scheduled_at=now)
            Job.objects.filter(overlong).update(leased_until=now + LEASE_SECONDS)
    except DatabaseError:
        log.exception("Could not look for work.")
    return sorted(found, key=lambda job: job.at)
