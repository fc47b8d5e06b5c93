"""Adding, changing and removing users. A refusal is a ValidationError, by field: name, email or password."""

from typing import Any

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from dashboard.accounts import roles, throttle
from dashboard.accounts.audit import audit
from dashboard.accounts.roles import Role

MAX_PASSWORD = 1000


def named(name: str) -> User | None:
    """Whatever the case."""
    name = User.normalize_username(name.strip())
    return User.objects.filter(username__iexact=name).first() if name.isprintable() else None


def add(actor: str, name: str, role: Role, password: str, email: str = "") -> User:
    user = User(username=_clean("name", "username", User.normalize_username(name)), email=_clean_email(email))
    user.password = _hashed(password)
    roles.assign(user, role)
    with transaction.atomic():
        if twin := named(name):
            raise ValidationError({"name": f"There is already a user called “{twin.username}”."})
        user.save()
        audit(actor, "user added", user.username, role=role.label)
    return user


def change(
    actor: str,
    user: User,
    *,
    role: Role | None = None,
    email: str | None = None,
    password: str | None = None,
    active: bool | None = None,
) -> User:
    """None leaves a thing as it is. A new password ends the user's sessions, but not their tokens."""
    hashed = None if password is None else _hashed(password)  # Too slow to do under the write lock.
    changes: dict[str, Any] = {}
    with transaction.atomic():
        if active is False or role not in (None, Role.ADMIN):
            _keep_an_admin(user)
        user.refresh_from_db(from_queryset=User.objects.select_for_update())
        if role and role != roles.assigned(user):
            roles.assign(user, role)
            changes["role"] = role.label
        if email is not None and (email := _clean_email(email)) != user.email:
            user.email = changes["email"] = email
        if active is not None and active != user.is_active:
            user.is_active = changes["active"] = active
        user.password = hashed or user.password
        user.save()
        if changes:
            audit(actor, "user changed", user.username, **changes)
        if hashed:
            throttle.forgive(user.username)
            audit(actor, "password changed", user.username)
    return user


@transaction.atomic
def remove(actor: str, user: User) -> None:
    _keep_an_admin(user)
    audit(actor, "user removed", user.username)
    user.delete()


def _keep_an_admin(leaving: User) -> None:
    # Locked, or two admins could demote each other at once.
    admins = User.objects.select_for_update().filter(is_superuser=True, is_active=True).order_by("pk")
    if list(admins) == [leaving]:
        raise ValidationError(f"{leaving.username} is the only admin. Make someone else an admin first.")


def _clean_email(email: str) -> str:
    return _clean("email", "email", email)


def _clean(field: str, column: str, text: str) -> str:
    try:
        return str(User._meta.get_field(column).clean(text.strip(), None))  # type: ignore[union-attr]
    except ValidationError as error:
        raise ValidationError({field: error.messages}) from None


def _hashed(password: str) -> str:
    try:
        if len(password) > MAX_PASSWORD or not password.isprintable():
            raise ValidationError(f"A password is limited to {MAX_PASSWORD:,} printable characters.")
        validate_password(password)
    except ValidationError as error:
        raise ValidationError({"password": error.messages}) from None
    return make_password(password)
