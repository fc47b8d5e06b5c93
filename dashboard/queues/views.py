from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from dashboard.accounts.access import needs
from dashboard.accounts.roles import Role
from dashboard.alerts.standing import Standing
from dashboard.live.parts import render_page, shows
from dashboard.queues import status
from dashboard.queues.detail import DETAIL
from dashboard.queues.models import Source
from dashboard.queues.overview import OVERVIEW
from dashboard.queues.totals import TOTALS


@needs(Role.VIEWER)
@shows(totals=TOTALS, part=OVERVIEW)
def overview(request: HttpRequest) -> HttpResponse:
    if not Source.objects.exists():
        return redirect("sources")
    return render_page(request, "queues/overview.html")


@needs(Role.VIEWER)
@shows(totals=TOTALS, part=DETAIL)
def queue(request: HttpRequest, queue_id: int) -> HttpResponse:
    found = status.of_queue(queue_id)
    return render_page(request, "queues/queue.html", {"queue": found, "thresholds": Standing().thresholds(found)})
