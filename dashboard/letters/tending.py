"""A DLQ's background job: run its operations one after another, and keep its letters up to date."""

import time
from collections.abc import Callable

from django.db.models import F

from collectors.contract import Access, BrokerError, DeadLetters
from dashboard.jobs.lease import Lease, LeaseLost
from dashboard.letters import holding, indexing, operations, trial
from dashboard.letters.ledger import RESTORABLE, Action, Cancelled, Ledger, State
from dashboard.letters.models import Index, Operation
from dashboard.letters.moving import Mover
from dashboard.live.topics import publish
from dashboard.queues import sampling, sources, status
from dashboard.queues.models import Queue
from dashboard.queues.status import Status

# A change in the DLQ's reading brings indexing forward. This is for a change that no reading shows.
REINDEX_SECONDS = 60
RETRY_SECONDS = 3
CATCH_UP_SECONDS = 5  # How often new letters are indexed during a long operation.


def tend(lease: Lease) -> float | None:
    if not Queue.objects.filter(pk=lease.target, source__removed=False).exists():
        return None
    Index.objects.get_or_create(dlq_id=lease.target)
    waiting = Operation.objects.filter(dlq_id=lease.target, state=Operation.State.RUNNING).order_by("started_at")
    while operation := waiting.first():
        queue = status.of_queue(lease.target)
        try:
            _run(Ledger(lease, operation), queue)
        except BrokerError as error:
            with lease.writing():
                waiting.update(error=str(error))
                publish(f"letters:{queue.id}", f"operation:{operation.pk}")
            return time.time() + RETRY_SECONDS
        sampling.request_sample(queue.source.pk)
    queue = status.of_queue(lease.target)
    if queue.info.access != Access.INDEX or queue.id not in status.of_source(queue.source):
        return None
    try:
        caught_up = indexing.follow(lease, _dead_letters(queue))
    except LeaseLost:
        raise
    except Exception as error:
        with lease.writing():
            reason = str(error) if isinstance(error, BrokerError) else "Indexing failed. The server's log says why."
            Index.objects.filter(pk=queue.id).update(error=reason)
        if not isinstance(error, BrokerError):
            raise
        return time.time() + (REINDEX_SECONDS if error.permanent else RETRY_SECONDS)
    return time.time() + (REINDEX_SECONDS if caught_up else RETRY_SECONDS)


def _dead_letters(queue: Status) -> DeadLetters:
    return sources.collector_for(queue.source).dead_letters(queue.info)


def _run(ledger: Ledger, queue: Status) -> None:
    """Take an operation to its end, or its pause. Raises a BrokerError that may pass, after which it resumes."""
    try:
        state, reason = _carry_out(ledger, queue) or (Operation.State.DONE, "")
    except Cancelled:
        state, reason = Operation.State.CANCELLED, ""
    except BrokerError as error:
        if not error.permanent:
            raise
        state, reason = Operation.State.FAILED, str(error)
    # These were sent or archived. If one is in the DLQ still, the next read finds it as a new letter.
    unconfirmed = ledger.items(State.REMOVING).count()
    ledger.settle_all(ledger.items(State.REMOVING), State.DONE)
    with ledger.lease.writing():
        if ledger.operation.action != Action.PURGE:
            ledger.count(possible_duplicates=unconfirmed)
        operations.finish(ledger.operation, state, reason)


def _carry_out(ledger: Ledger, queue: Status) -> trial.Verdict | None:
    operation = ledger.operation
    if operation.action == Action.UNDO:
        ledger.settle_all(ledger.items(State.PENDING).filter(letter__state__in=RESTORABLE), State.DONE)
        ledger.settle_all(ledger.items(State.PENDING), State.MISSING)
        return None
    ledger.recover(lambda: _dead_letters(queue))
    ledger.check()
    dlq, indexed = _dead_letters(queue), queue.info.access == Access.INDEX
    if operation.action == Action.SCAN:
        _scan(ledger, dlq)
    elif operation.action == Action.HOLD:
        holding.hold(ledger, dlq, queue)
    else:
        mover = Mover(ledger, dlq, queue, _catching_up(ledger.lease, queue) if indexed else lambda: None)
        if operation.trial and not operation.trial_passed:

            def read_dlq() -> bool:
                return (
                    indexing.follow(ledger.lease, dlq)
                    if indexed
                    else indexing.scan(ledger.lease, dlq, lambda _: ledger.check())
                )

            if verdict := trial.run(ledger, mover, read_dlq):
                return verdict
        mover.run()
    return None


def _catching_up(lease: Lease, queue: Status) -> Callable[[], None]:
    due_at = time.monotonic() + CATCH_UP_SECONDS

    def catch_up() -> None:
        nonlocal due_at
        if time.monotonic() >= due_at:
            indexing.append(lease, _dead_letters(queue), drop_oldest=False)
            due_at = time.monotonic() + CATCH_UP_SECONDS

    return catch_up


def _scan(ledger: Ledger, dlq: DeadLetters) -> None:
    def progress(seen: int) -> None:
        ledger.check()
        with ledger.lease.writing():
            ledger.count(done=seen)

    with ledger.lease.writing():
        ledger.row.update(done=0, error="")
    if indexing.scan(ledger.lease, dlq, progress):
        with ledger.lease.writing():
            ledger.row.update(total=F("done"))
