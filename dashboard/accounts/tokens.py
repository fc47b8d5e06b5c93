"""API tokens. Each acts as its user, with the role that the user has at the time."""

import secrets
import time
from contextlib import suppress
from hashlib import sha256

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import DatabaseError, transaction

from dashboard.accounts.audit import audit
from dashboard.accounts.models import Token

PREFIX = "qw_"  # So that people and secret scanners can tell what it is.
MAX_NAME = 100
MAX_PER_USER = 100
NOTE_USE_SECONDS = 3600  # Noting every use would make a write of every read.


@transaction.atomic
def create(actor: str, user: User, name: str = "") -> str:
    """The token, which cannot be had again. Raises ValidationError, by field."""
    name = " ".join(name.split()) or "Unnamed"
    if len(name) > MAX_NAME or not name.isprintable():
        raise ValidationError({"name": f"A token's name is limited to {MAX_NAME} printable characters."})
    if Token.objects.filter(user=user).count() >= MAX_PER_USER:
        raise ValidationError(f"{user.username} has {MAX_PER_USER} tokens, which is the limit. Revoke one first.")
    token = PREFIX + secrets.token_urlsafe(32)
    row = Token.objects.create(user=user, name=name, digest=digest(token))
    audit(actor, "token created", user.username, id=row.pk, name=name)
    return token


def user_of(token: str) -> User | None:
    row = Token.objects.select_related("user").filter(digest=digest(token.strip()), user__is_active=True).first()
    if not row:
        return None
    if (now := time.time()) - (row.used_at or 0) > NOTE_USE_SECONDS:
        with suppress(DatabaseError):  # A full disk must not stop /metrics from saying so.
            Token.objects.filter(pk=row.pk).update(used_at=now)
    return row.user


@transaction.atomic
def revoke(actor: str, token: Token) -> None:
    audit(actor, "token revoked", token.user.username, id=token.pk, name=token.name)
    token.delete()


def digest(token: str) -> str:
    """A fast hash is enough for a secret that is random."""
    return sha256(token.encode(errors="replace")).hexdigest()
