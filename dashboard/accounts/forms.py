"""These gather what was typed. Whether it will do is for users.py and tokens.py to say."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone

from dashboard import moments
from dashboard.accounts import audit, users
from dashboard.accounts.roles import ROLES

NEW_PASSWORD_HELP = "At least 8 characters."
EMAIL_HELP = "An admin gets the alerts of rules that name no recipients."


def _password(label: str, autocomplete: str = "new-password", **options: Any) -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, max_length=users.MAX_PASSWORD, widget=widget, **options)


def _name(**attributes: Any) -> forms.CharField:
    return forms.CharField(
        label="User name", max_length=150, widget=forms.TextInput({"autocapitalize": "none", **attributes})
    )


def _role() -> forms.TypedChoiceField:
    return forms.TypedChoiceField(
        choices=[(label, label.capitalize()) for label in ROLES],
        coerce=ROLES.get,
        help_text="A viewer sees numbers and alerts. An operator also inspects, redrives, purges and silences."
        " An admin also manages sources, rules and users.",
    )


class _Form(forms.Form):
    renamed: dict[str, str] = {}  # The fields that a refusal calls by another name.

    @contextmanager
    def showing_refusals(self) -> Iterator[None]:
        try:
            yield
        except ValidationError as refusal:
            for field, errors in refusal.update_error_dict({}).items():
                self.add_error(self.renamed.get(field, field), ValidationError(errors))


class LoginForm(_Form):
    username = _name(autocomplete="username", autofocus=True)
    password = _password("Password", "current-password")


class _TwiceForm(_Form):
    renamed = {"name": "username", "password": "password1"}

    def clean_password2(self) -> None:
        if self.cleaned_data["password2"] != self.data.get("password1"):
            raise ValidationError("The two passwords differ.")


class FirstAdminForm(_TwiceForm):
    username = _name(autocomplete="username", autofocus=True)
    email = forms.EmailField(required=False, help_text="Alerts go here, unless a rule names its own recipients.")
    password1 = _password("Password", help_text=NEW_PASSWORD_HELP)
    password2 = _password("Password again")


class PasswordForm(_TwiceForm):
    current = _password("Current password", "current-password")
    password1 = _password("New password", help_text=NEW_PASSWORD_HELP)
    password2 = _password("New password again")


class NewUserForm(_Form):
    name = _name(autocomplete="off")
    role = _role()
    email = forms.EmailField(required=False, help_text=EMAIL_HELP)
    password = _password("Password", help_text=NEW_PASSWORD_HELP)


class UserForm(_Form):
    role = _role()
    email = forms.EmailField(required=False, help_text=EMAIL_HELP)
    password = _password("New password", required=False, empty_value=None, help_text="Leave it empty to keep theirs.")
    active = forms.BooleanField(required=False, help_text="Otherwise neither their password nor their tokens work.")


class TokenForm(_Form):
    name = forms.CharField(label="What it is for", required=False)


class AuditForm(forms.Form):
    q = forms.CharField(label="Search", required=False, max_length=audit.MAX_SEARCH)
    kind = forms.ChoiceField(
        choices=[("", "All"), *((kind, kind.capitalize()) for kind in audit.KINDS)], required=False
    )
    actor = forms.CharField(label="Who", required=False, max_length=150)
    after = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "2h, 14:30 or a date"}))
    before = forms.CharField(required=False)

    def clean_after(self) -> float | None:
        return self._moment("after")

    def clean_before(self) -> float | None:
        return self._moment("before")

    def _moment(self, field: str) -> float | None:
        try:
            return moments.parse(text, timezone.localtime()) if (text := self.cleaned_data[field]) else None
        except ValueError as error:
            raise ValidationError(str(error)) from None
