"""The ways in and out."""

from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from dashboard.accounts import logins, users
from dashboard.accounts.access import needs
from dashboard.accounts.audit import audit
from dashboard.accounts.forms import FirstAdminForm, LoginForm
from dashboard.accounts.roles import Role
from dashboard.accounts.setup import valid_link


@login_not_required
def login(request: HttpRequest) -> HttpResponse:
    form, status = LoginForm(request.POST or None), 200
    if form.is_valid():
        try:
            if user := logins.verify(request, form.cleaned_data["username"], form.cleaned_data["password"]):
                return _enter(request, user)
            form.add_error(None, "The user name or the password is wrong.")
        except logins.Throttled as refusal:
            form.add_error(None, refusal)
            status = 429
    return render(request, "accounts/login.html", {"form": form, "has_users": User.objects.exists()}, status=status)


@login_not_required
def setup(request: HttpRequest, token: str) -> HttpResponse:
    if not valid_link(token).exists():
        return render(request, "accounts/setup.html", status=410)
    form = FirstAdminForm(request.POST or None)
    if form.is_valid():
        name, email, password = (form.cleaned_data[field] for field in ("username", "email", "password1"))
        with form.showing_refusals(), transaction.atomic():
            if not valid_link(token).delete()[0]:
                return render(request, "accounts/setup.html", status=410)
            return _enter(request, users.add(name, name, Role.ADMIN, password, email))
    return render(request, "accounts/setup.html", {"form": form})


@needs(Role.VIEWER)
@require_POST
def logout(request: HttpRequest) -> HttpResponse:
    name = request.user.get_username()
    auth.logout(request)
    audit(name, "logout succeeded", name)
    return redirect("login")


def _enter(request: HttpRequest, user: User) -> HttpResponse:
    auth.login(request, user)
    audit(user.username, "login succeeded", user.username)
    wanted = request.GET.get("next", "")
    is_ours = wanted.startswith("/") and wanted.isprintable() and url_has_allowed_host_and_scheme(wanted, None)
    response = redirect(wanted if is_ours else "overview")
    logins.remember_browser(response, user)
    return response
