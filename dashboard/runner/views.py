import time

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse

from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import claimable

OVERDUE_SECONDS = 60


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    """Whether Queuewatch itself works. A broker that is down is not our failure."""
    overdue = Job.objects.filter(claimable(time.time() - OVERDUE_SECONDS), kind__in=(Kind.SAMPLE, Kind.MAIL))
    if overdue.exists():
        return HttpResponse("background work has stalled\n", "text/plain", 503)
    return HttpResponse("ok\n", "text/plain")
