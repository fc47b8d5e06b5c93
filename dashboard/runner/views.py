import sys

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views.defaults import server_error

from dashboard import outages
from dashboard.runner.health import stalled

RELOAD_SECONDS = 3


def failure(request: HttpRequest) -> HttpResponse:
    """For any uncaught error. One from the database will pass, and can strike before we know who is asking."""
    if not outages.is_of_database(sys.exception()):
        return server_error(request)
    reloads = request.method == "GET"
    headers = {"Retry-After": RELOAD_SECONDS, **({"Refresh": RELOAD_SECONDS} if reloads else {})}
    return HttpResponse(render_to_string("503.html", {"reloads": reloads}), status=503, headers=headers)


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    if names := [name for name, has_stalled in stalled().items() if has_stalled]:
        return HttpResponse(f"stalled: {', '.join(names)}\n", "text/plain", 503)
    return HttpResponse("ok\n", "text/plain")
