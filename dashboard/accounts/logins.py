"""Checking a password that someone typed, within the throttle's allowance."""

import secrets
import time

from django.conf import settings
from django.contrib.auth import authenticate
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse

from dashboard import display
from dashboard.accounts import throttle, users
from dashboard.accounts.audit import STRANGER, audit
from dashboard.accounts.models import AuditEntry

REMEMBER_SECONDS = 365 * 86400
NO_SUCH_USER = "(no such user)"  # What was typed is not recorded, as it may be a password in the wrong box.


class Throttled(ValidationError):
    pass


def verify(request: HttpRequest, name: str, password: str) -> User | None:
    """None for a wrong name or password, which look the same from outside. Raises Throttled."""
    named = users.named(name)
    name, browser = (named.username, _browser(request, named)) if named else (User.normalize_username(name), "")
    if wait := throttle.wait_before_guess(name, browser):
        raise Throttled(f"Too many wrong passwords. Try again in {display.duration(max(wait, 1))}.")
    if user := authenticate(request, username=name, password=password):
        throttle.forgive(name, browser)
        return user
    # Anyone can make up names without end, so those get one entry for each of the throttle's windows.
    recent = AuditEntry.objects.filter(action="login failed", at__gt=time.time() - throttle.WINDOW_SECONDS)
    if named or not recent.filter(subject=NO_SUCH_USER).exists():
        audit(request.user.get_username() or STRANGER, "login failed", name if named else NO_SUCH_USER)
    return None


def remember_browser(response: HttpResponse, user: User) -> None:
    """Give it an allowance of guesses of its own, for as long as the password stays the same."""
    response.set_signed_cookie(
        settings.BROWSER_COOKIE_NAME,
        secrets.token_hex(16),
        salt=user.get_session_auth_hash(),
        max_age=REMEMBER_SECONDS,
        path=settings.SESSION_COOKIE_PATH,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )


def _browser(request: HttpRequest, user: User) -> str:
    return request.get_signed_cookie(settings.BROWSER_COOKIE_NAME, "", salt=user.get_session_auth_hash()) or ""
