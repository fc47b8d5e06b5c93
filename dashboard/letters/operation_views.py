"""An operation's page, which confirms it and then follows it, and the buttons that lead there."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from collectors.contract import BrokerError
from collectors.units import parse_count
from dashboard.letters import operations
from dashboard.letters.models import Item, Operation
from dashboard.letters.operations import OperationError
from dashboard.live.parts import Part, render_page, shows
from dashboard.paging import whole_number
from dashboard.queues import sources, status
from dashboard.queues.totals import TOTALS

REASONS_SHOWN = 10


def _context(query: QueryDict, operation_id: int) -> dict[str, Any]:
    found = get_object_or_404(Operation, pk=operation_id)
    dlq = status.of_queue(found.dlq_id)
    context: dict[str, Any] = {"operation": found, "dlq": dlq, "keep_seconds": settings.KEEP_LETTERS_SECONDS}
    if found.action == Operation.Action.REDRIVE:
        context["destinations"] = destinations = operations.destinations(found, dlq)
        if found.state == Operation.State.PREVIEW:
            with suppress(BrokerError):
                context["exactly_once"] = sources.collector_for(dlq.source).dead_letters(dlq.info).exactly_once
            if any(queue is None for queue, _ in destinations):
                context["targets"] = operations.possible_targets(dlq)
    if found.failed:
        failures = found.item_set.filter(state=Item.State.FAILED).values_list("reason")
        context["reasons"] = failures.annotate(count=Count("letter_id")).order_by("-count")[:REASONS_SHOWN]
    if found.state == Operation.State.RUNNING:
        ahead = Operation.objects.filter(dlq_id=dlq.id, state=found.state, started_at__lt=found.started_at)
        context["queued"] = ahead.exists()
    context["undone_by"] = Operation.objects.filter(undoes=found).first()
    return context


@shows(totals=TOTALS, part=Part("letters/progress.html", _context, ("operation:{operation_id}",)))
def operation(request: HttpRequest, operation_id: int) -> HttpResponse:
    found = get_object_or_404(Operation, pk=operation_id)
    return render_page(request, "letters/operation.html", {"operation": found, "queue": status.of_queue(found.dlq_id)})


@require_POST
def preview(request: HttpRequest, queue_id: int) -> HttpResponse:
    """The button's value is the action, then "all", "ticked" or one letter's id."""
    name, _, scope = request.POST.get("do", "").partition(" ")

    def act(actor: str) -> Operation:
        if name not in (Operation.Action.REDRIVE, Operation.Action.PURGE):
            raise OperationError("Choose Redrive or Purge.")
        dlq, action = status.of_queue(queue_id), Operation.Action(name)
        if scope == "all":
            return operations.preview(actor, dlq, action, request.POST.get("q", "").strip())
        ids = request.POST.getlist("letter") if scope == "ticked" else [scope]
        return operations.preview(actor, dlq, action, ids=list(filter(None, map(whole_number, ids))))

    return _attempt(request, act, redirect("letters", queue_id))


@require_POST
def scan(request: HttpRequest, queue_id: int) -> HttpResponse:
    def act(actor: str) -> None:
        operations.scan(actor, status.of_queue(queue_id))

    return _attempt(request, act, redirect("letters", queue_id))


@require_POST
def start(request: HttpRequest, operation_id: int) -> HttpResponse:
    found = get_object_or_404(Operation, pk=operation_id)

    def act(actor: str) -> None:
        typed = request.POST.get("rate", "").strip().lower().removesuffix("/s")
        try:
            rate = parse_count(typed) if typed else None
        except ValueError as error:
            raise OperationError(f"Rate: {error}") from None
        operations.start(actor, found, rate, whole_number(request.POST.get("target")))

    return _attempt(request, act, redirect("operation", operation_id))


@require_POST
def cancel(request: HttpRequest, operation_id: int) -> HttpResponse:
    found = get_object_or_404(Operation, pk=operation_id)
    operations.cancel(request.user.get_username(), found)
    return redirect("operation", operation_id) if found.pk else redirect("letters", found.dlq_id)


@require_POST
def undo(request: HttpRequest, operation_id: int) -> HttpResponse:
    found = get_object_or_404(Operation, pk=operation_id)
    return _attempt(request, lambda actor: operations.undo(actor, found), redirect("operation", operation_id))


def _attempt(request: HttpRequest, act: Callable[[str], Operation | None], back: HttpResponse) -> HttpResponse:
    """Go to the operation that the action makes, if any. Otherwise go back, with the reason for a refusal."""
    try:
        made = act(request.user.get_username())
    except OperationError as error:
        messages.error(request, str(error))
        return back
    return redirect("operation", made.pk) if made else back
