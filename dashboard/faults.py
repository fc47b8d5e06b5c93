"""What is wrong with Queuewatch itself, for the top of every page."""

import time
from typing import NamedTuple

from django.conf import settings

from dashboard import outages
from dashboard.jobs.lease import LEASE_SECONDS
from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import claimable


class Fault(NamedTuple):
    title: str
    advice: str


def current() -> list[Fault]:
    faults = []
    if reason := outages.recent(outages.DATABASE):
        advice = "Its disk may be full. Sampling and operations wait, and will go on by themselves."
        faults.append(Fault("Queuewatch cannot write to its database.", f"It says: {reason}. {advice}"))
    if outages.recent(outages.REDIS):
        advice = "Pages and workers are a few seconds slower until it is back."
        faults.append(Fault("Queuewatch cannot reach its own Redis.", advice))
    # Operations may wait for a thread. The others never wait this long while a worker lives.
    neglected = Job.objects.filter(claimable(time.time() - LEASE_SECONDS)).exclude(kind=Kind.DLQ)
    if settings.REDIS_URL and not reason and neglected.exists():  # No worker can claim a job without writing.
        advice = "Nothing is sampled, mailed or redriven until “queuewatch worker” runs."
        faults.append(Fault("No worker is running.", advice))
    return faults
