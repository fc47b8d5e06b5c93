from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase
from django.urls import URLPattern, include, path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja.errors import AuthenticationError

from dashboard.api import errors, metrics
from dashboard.api.access import VIEWER
from dashboard.api.root import api

View = Callable[..., HttpResponseBase]


def _for_scripts(view: View) -> View:
    """The view checks a token, in place of a login."""

    @wraps(view)
    def wrapped(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        response = view(request, **arguments)
        if response.status_code == 405:
            allowed, response = response["Allow"], errors.answer(405, (None, f"This route takes {response['Allow']}."))
            response["Allow"] = allowed
        return response

    return csrf_exempt(login_not_required(wrapped))


def _for_viewers(view: View, *, in_browser: bool = False) -> View:
    """For a view that only reads, and is no route of ninja's. A login will do, as well as a token."""

    def guarded(request: HttpRequest, **_: Any) -> HttpResponseBase:
        try:
            if not request.user.is_authenticated:
                VIEWER(request)
            return view(request)
        except Exception as error:
            wants_login = in_browser and isinstance(error, AuthenticationError)
            return redirect_to_login(request.get_full_path()) if wants_login else errors.explain(request, error)

    return guarded


def _unknown(request: HttpRequest) -> HttpResponseBase:
    return errors.answer(404, (None, "There is no such route. None ends in a slash, and openapi.json lists them all."))


def _secured(route: URLPattern) -> URLPattern:
    view = route.callback
    if route.name in ("openapi-view", "openapi-json", "api-root"):
        view = _for_viewers(_unknown if route.name == "api-root" else view, in_browser=route.name == "openapi-view")
    return URLPattern(route.pattern, _for_scripts(view), name=route.name)


_routes = [*api.urls[0], path("<path:route>", _for_viewers(_unknown), name="unknown")]

urlpatterns = [
    path("api/v1/", include(([_secured(route) for route in _routes if isinstance(route, URLPattern)], "api"))),
    path("metrics", _for_scripts(_for_viewers(require_safe(metrics.metrics))), name="metrics"),
]
