from typing import Any

from django.db.models import Q, QuerySet

from collectors.formats.secrets import mask
from dashboard.accounts.models import AuditEntry
from dashboard.live.topics import publish

# No user name can have brackets.
COMMAND_LINE = "(command line)"
STRANGER = "(not logged in)"
MAX_SEARCH = 1000
MAX_WORDS = 100  # SQLite refuses a condition of a thousand terms.

# An action's first word says what kind it is.
KINDS = {
    "logins": ("login", "logout"),
    "users": ("user", "password", "token"),
    "sources": ("source", "queue"),
    "rules": ("rule", "threshold", "channel", "test"),
    "silences": ("silence", "alert"),
    "reveals": ("letter",),
    "exports": ("letters",),
    "operations": ("scan", "hold", "redrive", "purge", "undo"),
}
# After these, open sockets check who they serve.
ACCESS_CHANGES = ("logout succeeded", "user changed", "user removed", "password changed")
ACCESS_TOPIC = "access"
FREE_TEXT = ("query", "error", "reason", "runbook_url")  # The details that could quote a secret.


def audit(actor: str, action: str, subject: str, **detail: Any) -> None:
    detail |= {name: mask(detail[name]) for name in FREE_TEXT if detail.get(name)}
    AuditEntry.objects.create(actor=actor, action=action, subject=subject, detail=detail)
    if action in ACCESS_CHANGES:
        publish(ACCESS_TOPIC)


def entries(
    *, q: str = "", actor: str = "", kind: str = "", after: float | None = None, before: float | None = None
) -> QuerySet[AuditEntry]:
    """Newest first. Each word of `q` must be in the actor, the action or the subject. `kind` is one of KINDS."""
    found = AuditEntry.objects.order_by("-id")
    for word in q.replace("\0", " ").split()[:MAX_WORDS]:
        found = found.filter(Q(actor__icontains=word) | Q(action__icontains=word) | Q(subject__icontains=word))
    if actor := actor.replace("\0", " ").strip():
        found = found.filter(actor__iexact=actor)
    if kind:
        found = found.filter(Q(*(Q(action__startswith=f"{word} ") for word in KINDS[kind]), _connector=Q.OR))
    if after is not None:
        found = found.filter(at__gte=after)
    return found if before is None else found.filter(at__lt=before)
