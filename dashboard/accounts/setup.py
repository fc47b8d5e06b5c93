"""The link that creates the first admin."""

import secrets
import time

from django.contrib.auth.models import User
from django.db.models import QuerySet

from dashboard.accounts.models import SetupLink
from dashboard.accounts.tokens import digest

LINK_SECONDS = 3600


def issue_token() -> str | None:
    """A new token, which replaces any earlier one. None once there is a user."""
    SetupLink.objects.all().delete()
    if User.objects.exists():
        return None
    token = secrets.token_urlsafe(24)
    SetupLink.objects.create(token_hash=digest(token), expires_at=time.time() + LINK_SECONDS)
    return token


def valid_link(token: str) -> QuerySet[SetupLink]:
    links = SetupLink.objects.filter(token_hash=digest(token), expires_at__gt=time.time())
    return links.none() if User.objects.exists() else links
