"""The DLQ page."""

from typing import Any

import orjson
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import content_disposition_header

from collectors.formats import describe
from collectors.names import printable
from dashboard.alerts.standing import Standing
from dashboard.letters import search
from dashboard.letters.models import Index, Letter, Operation, Payload
from dashboard.letters.preview import preview
from dashboard.live.parts import Part, render_page, shows
from dashboard.paging import Page, whole_number
from dashboard.queues import findings, sampling, status
from dashboard.queues.models import Queue
from dashboard.queues.totals import TOTALS

RECENT_OPERATIONS = 10


def _context(query: QueryDict, queue_id: int) -> dict[str, Any]:
    queue = status.of_queue(queue_id)
    index = Index.objects.filter(pk=queue_id).first() or Index()
    held = Queue.objects.values_list("held", flat=True).get(pk=queue_id)
    text, problem = query.get("q", "").strip(), ""
    try:
        letters = search.dead_letters(queue_id, text)
    except search.QueryError as error:
        letters, problem = Letter.objects.none(), str(error)
    page = Page.of(query, letters.count() if text else index.present + held)
    ids = list(letters.order_by("-id").values_list("id", flat=True)[page.start : page.end])
    fields = ("id", "state", "origin", "task", "error", "size", "died_at", "sent_at", "seen_at", "payload__summary")
    shown = Letter.objects.filter(id__in=ids).order_by("-id").values(*fields)
    started = Operation.objects.filter(dlq_id=queue_id).exclude(state=Operation.State.PREVIEW).defer("open_batch")
    return {
        "queue": queue,
        "state": Standing().state(queue),
        "findings": findings.of(queue),
        "index": index,
        "known": index.present + held,
        "held": held,
        "text": text,
        "problem": problem,
        "page": page,
        "letters": [{**letter, "origin": printable(letter["origin"] or b"")} for letter in shown],
        "running": list(started.filter(state=Operation.State.RUNNING).order_by("started_at")),
        "operations": list(started.order_by("-started_at")[:RECENT_OPERATIONS]),
    }


LETTERS = Part("letters/table.html", _context, ("letters:{queue_id}", "queue:{queue_id}"), sampling.watch_queue)


@shows(totals=TOTALS, part=LETTERS)
def letters(request: HttpRequest, queue_id: int) -> HttpResponse:
    queue = status.of_queue(queue_id)
    if not queue.info.is_dlq and not Letter.objects.filter(dlq_id=queue_id).exists():
        if queue.dlq:
            return redirect("letters", queue.dlq.id)
        raise Http404
    context = {"queue": queue, **_opened(queue_id, whole_number(request.GET.get("open")))}
    only_letter = request.headers.get("HX-Target", "").endswith("#letter")
    return render_page(request, "letters/letter.html" if only_letter else "letters/letters.html", context)


def _opened(dlq_id: int, letter_id: int | None) -> dict[str, Any]:
    payload = Payload.objects.select_related("letter").defer("text").filter(pk=letter_id, letter__dlq_id=dlq_id).first()
    if not payload:
        return {}
    body = bytes(payload.body)
    content = describe(body).content
    return {
        "letter": payload.letter,
        "origin": printable(bytes(payload.letter.origin or b"")),
        "payload": preview(content),
        "envelope": None if content is body else preview(body),
        "attributes": payload.attributes and preview(orjson.dumps(payload.attributes)),
    }


def raw(request: HttpRequest, letter_id: int) -> HttpResponse:
    payload = get_object_or_404(Payload.objects.only("body"), pk=letter_id)
    disposition = content_disposition_header(True, f"letter-{letter_id}.bin")
    headers = {"Content-Disposition": disposition, "Cache-Control": "no-store"}
    return HttpResponse(payload.body, "application/octet-stream", headers=headers)
