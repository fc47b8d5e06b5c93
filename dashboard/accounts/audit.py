from typing import Any

from django.db.models import Q, QuerySet

from dashboard.accounts.models import AuditEntry

# No user name can have brackets.
COMMAND_LINE = "(command line)"
STRANGER = "(not logged in)"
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


def audit(actor: str, action: str, subject: str, **detail: Any) -> None:
    AuditEntry.objects.create(actor=actor, action=action, subject=subject, detail=detail)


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
