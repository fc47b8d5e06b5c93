"""An operation's life as its operator sees it: preview, start, cancel, undo. Nothing here waits for a broker."""

import time
from collections.abc import Collection

from django.db import connection, transaction
from django.db.models import Count, QuerySet

from collectors.contract import Access
from dashboard.accounts.audit import audit
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from dashboard.letters import search
from dashboard.letters.models import Item, Letter, Operation
from dashboard.live.hub import publish
from dashboard.queues import status
from dashboard.queues.status import Status

DEFAULT_RATE = 100  # Letters a second: a consumer that has only just recovered should not be flooded.
MAX_RATE = 1_000_000
PREVIEW_SECONDS = 3600

Action = Operation.Action
State = Operation.State


class OperationError(Exception):
    """Worded for the user."""


@transaction.atomic
def preview(actor: str, dlq: Status, action: Action, query: str = "", ids: Collection[int] | None = None) -> Operation:
    """Freeze the letters that match the query and, if given, are among the ids. Nothing else will be touched."""
    if ids is not None and not ids:
        raise OperationError("No letter is selected.")
    if not dlq.info.is_dlq:
        raise OperationError(f"{dlq.title} is not a DLQ.")
    try:
        letters = search.dead_letters(dlq.id, query)
    except search.QueryError as error:
        raise OperationError(error) from None
    operation = Operation.objects.create(
        dlq_id=dlq.id, action=action, actor=actor, query=query, rate=DEFAULT_RATE if action == Action.REDRIVE else 0
    )
    _freeze(operation, letters if ids is None else letters.filter(id__in=ids))
    if not operation.total:
        raise OperationError("None of those letters is in the DLQ any more." if ids else "No letter matches.")
    return operation


@transaction.atomic
def start(actor: str, operation: Operation, rate: int | None = None, target_id: int | None = None) -> None:
    """Starting it again changes nothing."""
    operation.refresh_from_db()
    if operation.state != State.PREVIEW:
        return
    if time.time() - operation.created_at > PREVIEW_SECONDS:
        raise OperationError("This preview is over an hour old. Select the letters again.")
    if operation.action == Action.REDRIVE:
        if rate is not None and rate > MAX_RATE:
            raise OperationError(f"The rate is limited to {MAX_RATE:,} a second. Use 0 for no limit.")
        operation.rate = operation.rate if rate is None else rate
        dlq = status.of_queue(operation.dlq_id)
        if any(queue is None for queue, _ in destinations(operation, dlq)):
            if target_id not in {queue.id for queue in possible_targets(dlq)}:
                raise OperationError("Choose a destination for the letters whose origin is not known.")
            operation.target_id = target_id
    operation.state, operation.started_at, operation.actor = State.RUNNING, time.time(), actor
    operation.save()
    _record(actor, operation, "started", query=operation.query, rate=operation.rate, target_id=operation.target_id)
    schedule(Kind.DLQ, operation.dlq_id)


@transaction.atomic
def scan(actor: str, dlq: Status) -> Operation:
    if dlq.info.access != Access.SCAN:
        raise OperationError(dlq.info.note or f"{dlq.title} needs no scan.")
    if running := Operation.objects.filter(dlq_id=dlq.id, action=Action.SCAN, state=State.RUNNING).first():
        return running
    in_broker = (dlq.reading.depth or 0) + (dlq.reading.in_flight or 0)
    operation = Operation.objects.create(dlq_id=dlq.id, action=Action.SCAN, actor=actor, total=in_broker)
    start(actor, operation)
    return operation


@transaction.atomic
def cancel(actor: str, operation: Operation) -> None:
    """Its runner ends it, once the batch in hand is accounted for."""
    operation.refresh_from_db()
    if operation.state == State.PREVIEW:
        operation.delete()
    elif operation.state == State.RUNNING and not operation.cancelled_by:
        operation.cancelled_by = actor
        operation.save(update_fields=["cancelled_by"])
        _record(actor, operation, "cancel requested")
        schedule(Kind.DLQ, operation.dlq_id)


@transaction.atomic
def undo(actor: str, purge: Operation) -> Operation:
    """Bring a purge's letters back as held ones."""
    purge.refresh_from_db()
    if purge.action != Action.PURGE or purge.finished_at is None:
        raise OperationError("Only a purge that has ended can be undone.")
    if earlier := Operation.objects.filter(undoes=purge).first():
        return earlier
    operation = Operation.objects.create(dlq_id=purge.dlq_id, action=Action.UNDO, actor=actor, undoes=purge)
    purged = Item.objects.filter(operation=purge, state=Item.State.DONE).values("letter_id")
    _freeze(operation, Letter.objects.filter(id__in=purged, state=Letter.State.PURGED))
    if not operation.total:
        raise OperationError("There is nothing to bring back: no letter was purged, or the copies have been erased.")
    start(actor, operation)
    return operation


def finish(operation: Operation, state: State, error: str = "") -> None:
    """For its runner, in a transaction."""
    Operation.objects.filter(pk=operation.pk).update(state=state, error=error, finished_at=time.time())
    operation.refresh_from_db()
    counts = {name: getattr(operation, name) for name in ("done", "missing", "failed", "possible_duplicates")}
    _record(operation.actor, operation, state.value, error=error, **counts)


def possible_targets(dlq: Status) -> list[Status]:
    """The source's work queues, those that feed this DLQ first."""
    queues = (queue for queue in status.of_source(dlq.source).values() if not queue.info.is_dlq)
    return sorted(queues, key=lambda queue: (queue.dlq is not dlq, queue.title))


def queues_by_key(dlq: Status) -> dict[bytes | None, Status]:
    """Where a letter of each origin returns to."""
    return {queue.info.key: queue for queue in status.of_source(dlq.source).values() if queue.id != dlq.id}


def destinations(operation: Operation, dlq: Status) -> list[tuple[Status | None, int]]:
    """How many letters go to each queue. None stands for those whose origin is unknown or no longer exists."""
    queues = queues_by_key(dlq)
    chosen = status.of_source(dlq.source).get(operation.target_id or 0)
    counts: dict[Status | None, int] = {}
    for origin, count in operation.origins:
        queue = queues.get(origin and bytes.fromhex(origin), chosen)
        counts[queue] = counts.get(queue, 0) + count
    return sorted(counts.items(), key=lambda pair: -pair[1])


def _freeze(operation: Operation, letters: QuerySet[Letter]) -> None:
    select, parameters = letters.values("id").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO letters_item (operation_id, letter_id) SELECT %s, id FROM ({select}) AS chosen",
            [operation.pk, *parameters],
        )
        operation.total = cursor.rowcount
    origins = operation.item_set.values_list("letter__origin").annotate(count=Count("letter_id")).order_by()
    operation.origins = [(origin and bytes(origin).hex(), count) for origin, count in origins]
    operation.save()


def _record(actor: str, operation: Operation, event: str, **detail: object) -> None:
    subject = f"{operation.dlq.namespace}{operation.dlq.name} on {operation.dlq.source.name}"
    audit(actor, f"{operation.action} {event}", subject, operation=operation.pk, total=operation.total, **detail)
    publish(f"letters:{operation.dlq_id}", f"operation:{operation.pk}")
