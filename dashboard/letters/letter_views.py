"""One letter: opened, revealed, downloaded or edited. Whatever shows its secrets is audited."""

from typing import Any

import orjson
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from collectors import formats
from collectors.names import printable
from dashboard.accounts.access import needs
from dashboard.accounts.audit import audit
from dashboard.accounts.roles import Role
from dashboard.letters import operations
from dashboard.letters.models import Item, Letter, Operation, Payload
from dashboard.letters.preview import preview
from dashboard.live.parts import render_page, shows
from dashboard.queues import status
from dashboard.queues.status import Status
from dashboard.queues.totals import TOTALS

HISTORY_SHOWN = 10


def opened(dlq: Status, letter_id: int | None, *, reveal: bool) -> dict[str, Any]:
    payload = Payload.objects.select_related("letter__cause").filter(pk=letter_id, letter__dlq_id=dlq.id).first()
    if not payload:
        return {}
    letter, body = payload.letter, bytes(payload.body)
    about = formats.describe(body)
    parts = {
        "payload": about.content,
        "error": (about.error or payload.error).encode(),
        "traceback": about.traceback.encode(errors="backslashreplace"),
        "attributes": orjson.dumps(payload.attributes) if payload.attributes else b"",
        "raw": b"" if about.content is body else body,
    }
    shown = {name: preview(content, reveal=reveal) for name, content in parts.items() if content}
    if masked := any(each.masked for each in shown.values()):
        shown.pop("raw", None)  # It may have the same secrets in base64.
    in_dlq = letter.state == Letter.State.PRESENT
    return {
        "letter": letter,
        "shown": shown,
        "masked": masked,
        "origin": printable(bytes(letter.origin or b"")),
        "expires_at": letter.sent_at + dlq.info.retention if in_dlq and letter.sent_at and dlq.info.retention else None,
        "editable": not formats.why_not_editable(body),
        "history": _history(letter),
    }


def _history(letter: Letter) -> list[Item]:
    """What operations did to it, and the redrives of earlier letters that were this same message."""
    same = Letter.objects.filter(dlq_id=letter.dlq_id, left_at__gt=0, identity=letter.identity, id__lt=letter.pk)
    earlier = same.filter(state=Letter.State.REDRIVEN).order_by("-id").values_list("id", flat=True)[:HISTORY_SHOWN]
    started = Operation.objects.filter(dlq_id=letter.dlq_id).exclude(started_at=None).values("id")
    items = Item.objects.filter(operation_id__in=started, letter_id__in=[letter.pk, *earlier]).exclude(
        state=Item.State.PENDING
    )
    return list(items.select_related("operation").order_by("-operation__started_at")[:HISTORY_SHOWN])


def _disclose(request: HttpRequest, letter_id: int, action: str) -> tuple[Payload, Status]:
    payload = get_object_or_404(Payload.objects.select_related("letter"), pk=letter_id)
    dlq = status.of_queue(payload.letter.dlq_id)
    audit(request.user.get_username(), action, operations.subject_of(dlq), letter=letter_id)
    return payload, dlq


@needs(Role.OPERATOR)
@require_POST
def reveal(request: HttpRequest, letter_id: int) -> HttpResponse:
    _, dlq = _disclose(request, letter_id, "letter revealed")
    return render_page(request, "letters/letter.html", {"queue": dlq, **opened(dlq, letter_id, reveal=True)})


@needs(Role.OPERATOR)
def raw(request: HttpRequest, letter_id: int) -> HttpResponse:
    payload, _ = _disclose(request, letter_id, "letter downloaded")
    headers = {"Content-Disposition": f'attachment; filename="letter-{letter_id}.bin"'}
    return HttpResponse(payload.body, "application/octet-stream", headers=headers)


@needs(Role.OPERATOR)
@shows(totals=TOTALS)
def edit(request: HttpRequest, letter_id: int) -> HttpResponse:
    payload, dlq = _disclose(request, letter_id, "letter opened for editing")
    problem = formats.why_not_editable(bytes(payload.body))
    original = text = "" if problem else formats.describe(bytes(payload.body)).content.decode(errors="replace")
    if request.method == "POST":
        text = request.POST.get("content", "")
        # A browser sends every line end as CR LF.
        content = text if "\r\n" in original else text.replace("\r\n", "\n")
        try:
            return redirect(
                "operation", operations.preview_edit(request.user.get_username(), dlq, letter_id, content.encode()).pk
            )
        except operations.OperationError as error:
            problem = str(error)
    return render_page(
        request, "letters/edit.html", {"queue": dlq, "letter": payload.letter, "text": text, "problem": problem}
    )
