"""A DLQ's background job: run its operations one after another, and keep its letters up to date."""

import time

from django.db.models import F

from collectors.contract import Access, BrokerError, DeadLetters
from dashboard.jobs.lease import Lease
from dashboard.letters import indexing, operations
from dashboard.letters.ledger import ITEMS_PER_WRITE, Cancelled, Ledger, State
from dashboard.letters.models import Index, Letter, Operation
from dashboard.letters.moving import Mover
from dashboard.live.hub import publish
from dashboard.queues import sampling, sources, status
from dashboard.queues.models import Queue
from dashboard.queues.status import Status

# A change in the DLQ's reading brings indexing forward. This is for a change that no reading shows.
REINDEX_SECONDS = 60
RETRY_SECONDS = 3


def tend(lease: Lease) -> float | None:
    if not Queue.objects.filter(pk=lease.target, source__removed=False).exists():
        return None
    queue = status.of_queue(lease.target)
    Index.objects.get_or_create(dlq_id=queue.id)
    waiting = Operation.objects.filter(dlq_id=queue.id, state=Operation.State.RUNNING).order_by("started_at")
    while operation := waiting.first():
        try:
            _run(Ledger(lease, operation), queue)
        except BrokerError as error:
            with lease.writing():
                waiting.update(error=str(error))
                publish(f"letters:{queue.id}", f"operation:{operation.pk}")
            return time.time() + RETRY_SECONDS
        sampling.request_sample(queue.source.pk)
    if queue.info.access != Access.INDEX or queue.id not in status.of_source(queue.source):
        return None
    try:
        caught_up = indexing.follow(lease, _dead_letters(queue))
    except BrokerError as error:
        with lease.writing():
            Index.objects.filter(pk=queue.id).update(error=str(error))
        return time.time() + (REINDEX_SECONDS if error.permanent else RETRY_SECONDS)
    return time.time() + (REINDEX_SECONDS if caught_up else RETRY_SECONDS)


def _dead_letters(queue: Status) -> DeadLetters:
    return sources.collector_for(queue.source).dead_letters(queue.info)


def _run(ledger: Ledger, queue: Status) -> None:
    """Take an operation to its end. Raises a BrokerError that may pass, after which it resumes."""
    operation, state, reason = ledger.operation, Operation.State.DONE, ""
    try:
        if operation.action == Operation.Action.UNDO:
            _restore(ledger)
        else:
            ledger.recover(lambda: _dead_letters(queue))
            ledger.check()
            dlq = _dead_letters(queue)
            if operation.action == Operation.Action.SCAN:
                _scan(ledger, dlq)
            else:
                Mover(ledger, dlq).run()
    except Cancelled:
        state = Operation.State.CANCELLED
    except BrokerError as error:
        if not error.permanent:
            raise
        state, reason = Operation.State.FAILED, str(error)
    # These were sent or archived. If one is in the DLQ still, the next read finds it as a new letter.
    if unconfirmed := ledger.items(State.REMOVING).count():
        ledger.settle_all(ledger.items(State.REMOVING), State.DONE)
    with ledger.lease.writing():
        if operation.action == Operation.Action.REDRIVE:
            ledger.count(possible_duplicates=unconfirmed)
        operations.finish(operation, state, reason)


def _scan(ledger: Ledger, dlq: DeadLetters) -> None:
    lease, row = ledger.lease, Operation.objects.filter(pk=ledger.operation.pk)
    comparison = indexing.Comparison(lease)
    with lease.writing():
        row.update(done=0, error="")
    indexing.note_read(lease, complete=False)
    with dlq.visit() as visit:
        for page in visit.pages():
            ledger.check()
            comparison.see(page)
            with lease.writing():
                ledger.count(done=len(page))
    # A message that a partial scan did not see may well be there still.
    if visit.complete:
        comparison.conclude()
        with lease.writing():
            row.update(total=F("done"))
    indexing.note_read(lease, complete=visit.complete)


def _restore(ledger: Ledger) -> None:
    pending, after = ledger.items(State.PENDING).values_list("letter_id", flat=True), 0
    while ids := list(pending.filter(letter_id__gt=after)[:ITEMS_PER_WRITE]):
        with ledger.lease.writing():
            purged = Letter.objects.filter(id__in=ids, state=Letter.State.PURGED)
            restored = list(purged.values_list("id", flat=True))
            purged.update(state=Letter.State.HELD, left_at=None)
            Queue.objects.filter(pk=ledger.lease.target).update(held=F("held") + len(restored))
            ledger.settle(restored, State.DONE)
            ledger.settle(list({*ids} - {*restored}), State.MISSING)
        after = ids[-1]
