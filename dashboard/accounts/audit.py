from typing import Any

from dashboard.accounts.models import AuditEntry

COMMAND_LINE = "(command line)"  # No user name can have brackets.


def audit(actor: str, action: str, subject: str, **detail: Any) -> None:
    AuditEntry.objects.create(actor=actor, action=action, subject=subject, detail=detail)
