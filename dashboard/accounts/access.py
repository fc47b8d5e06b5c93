"""Which role each page needs. A page's socket needs the same as the page."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.deprecation import MiddlewareMixin
from django_htmx.middleware import HtmxDetails

from dashboard.accounts.roles import Role, role_of

Page = TypeVar("Page", bound=Callable[..., HttpResponseBase])

READING = ("GET", "HEAD")


class Need(NamedTuple):
    to_see: Role
    to_change: Role
    instead: str = ""  # The page, of the same arguments, that shows what a lesser role may see of it.


_NEEDS: dict[Callable[..., Any], Need] = {}


def needs(role: Role, *, to_change: Role | None = None, instead: str = "") -> Callable[[Page], Page]:
    """The outermost decorator of a page."""

    def declare(page: Page) -> Page:
        _NEEDS[page] = Need(role, to_change or role, instead)
        return page

    return declare


def need_of(page: Callable[..., Any]) -> Need:
    """A page that declares nothing is for admins."""
    return _NEEDS.get(page, Need(Role.ADMIN, Role.ADMIN))


class RoleMiddleware(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view_func: Callable[..., Any], view_args: Any, view_kwargs: dict[str, Any]
    ) -> HttpResponseBase | None:
        if not getattr(view_func, "login_required", True):  # Open to all or, like the API, with a check of its own.
            return None
        need, role, is_reading = need_of(view_func), role_of(request.user), request.method in READING
        least = need.to_see if is_reading else need.to_change
        if role and role >= least:
            return None
        if HtmxDetails(request):  # Or the refusal would be swapped into a corner of the page.
            return HttpResponse(status=403, headers={"HX-Refresh": "true"})
        if not role:
            return redirect_to_login(request.get_full_path()) if is_reading else redirect("login")
        if need.instead and is_reading:
            return redirect(reverse(need.instead, kwargs=view_kwargs))
        return render(request, "403.html", {"role": role, "least": least}, status=403)
