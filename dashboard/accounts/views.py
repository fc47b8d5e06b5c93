from typing import Any

from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from dashboard.accounts.forms import AdminForm
from dashboard.accounts.setup import valid_link


class Login(LoginView):
    template_name = "accounts/login.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(has_users=User.objects.exists(), **kwargs)


@never_cache
@login_not_required
def setup(request: HttpRequest, token: str) -> HttpResponse:
    if valid_link(token).exists():
        form = AdminForm(request.POST.dict() or None)
        if not form.is_valid():
            return render(request, "accounts/setup.html", {"form": form})
        with transaction.atomic():
            if valid_link(token).delete()[0]:
                login(request, form.create(form.cleaned_data["username"]))
                return redirect("overview")
    return render(request, "accounts/setup.html", status=410)
