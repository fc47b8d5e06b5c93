import sys
import time

from django.contrib.auth.decorators import login_not_required
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views.defaults import server_error

from dashboard import outages
from dashboard.alerts import outbox
from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import claimable
from dashboard.queues import status

OVERDUE_SECONDS = 60
HUNG_SECONDS = 300  # For a sample that began and has not ended.
RELOAD_SECONDS = 3


def failure(request: HttpRequest) -> HttpResponse:
    """For any uncaught error. One from the database will pass, and can strike before we know who is asking."""
    if not isinstance(sys.exception(), OperationalError):
        return server_error(request)
    reloads = request.method == "GET"
    headers = {"Retry-After": RELOAD_SECONDS, **({"Refresh": RELOAD_SECONDS} if reloads else {})}
    return HttpResponse(render_to_string("503.html", {"reloads": reloads}), status=503, headers=headers)


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    """Whether Queuewatch itself works. A broker that is down is not our failure, and has its own alert."""
    now = time.time()
    overdue = Job.objects.filter(claimable(now - OVERDUE_SECONDS))
    hung = any(
        now - (each.attempted_at or each.created_at) > HUNG_SECONDS + 3 * each.interval for each in status.all_sources()
    )
    checks = {
        "database": outages.recent(outages.DATABASE) is not None,
        "sampling": hung or overdue.filter(kind=Kind.SAMPLE).exists(),
        "delivery": outbox.has_stalled() or overdue.filter(kind=Kind.MAIL).exists(),
    }
    if stalled := [name for name, has_stalled in checks.items() if has_stalled]:
        return HttpResponse(f"stalled: {', '.join(stalled)}\n", "text/plain", 503)
    return HttpResponse("ok\n", "text/plain")
