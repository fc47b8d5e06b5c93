"""The demo's routes: the usual ones, and a secret one that logs in."""

import secrets

from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import include, path

LOGIN_PATH = f"demo/{secrets.token_urlsafe(16)}/"


@login_not_required
def enter(request: HttpRequest) -> HttpResponse:
    login(request, get_object_or_404(User, username="demo"))
    return redirect("overview")


urlpatterns = [path(LOGIN_PATH, enter), path("", include("dashboard.urls"))]
