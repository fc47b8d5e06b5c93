"""Sends a redrive's first few letters, and watches what becomes of them."""

import time
from collections.abc import Callable
from typing import NamedTuple

from django.template.defaultfilters import pluralize

from collectors.contract import Access
from collectors.formats.secrets import mask
from dashboard.letters import routing, store
from dashboard.letters.ledger import Ledger, State
from dashboard.letters.models import Letter, Operation, Payload
from dashboard.letters.moving import Mover
from dashboard.queues import sampling, status
from dashboard.queues.status import Status

LOOK_SECONDS = 0.5
SAMPLE_WAIT_SECONDS = 30  # For a sample from after the watch.


class Verdict(NamedTuple):
    state: Operation.State
    reason: str


def run(ledger: Ledger, mover: Mover, read_dlq: Callable[[], object]) -> Verdict | None:
    """None if the rest may follow."""
    operation, lease = ledger.operation, ledger.lease
    operation.refresh_from_db()
    if operation.trial_after is None:
        operation.trial_after = store.newest_id()
        with lease.writing():
            ledger.row.update(trial_after=operation.trial_after)
    if operation.trial_sent_at is None:
        mover.run(max(0, operation.trial - operation.done - ledger.items(State.REMOVING).count()))
        operation.trial_sent_at = time.time()
        with lease.writing():
            ledger.row.update(trial_sent_at=operation.trial_sent_at)
            ledger.count(done=0)
    if not ledger.items(State.DONE).exists():
        return None  # Nothing could be sent, so there is nothing to watch.
    dlq, ends_at = status.of_queue(lease.target), operation.trial_sent_at + operation.trial_seconds
    while time.time() < ends_at:
        if dlq.info.access == Access.INDEX:
            read_dlq()
            if verdict := _deaths(ledger, final=False):
                return verdict
        lease.sleep(min(LOOK_SECONDS, max(0, ends_at - time.time())))
        ledger.check()
    dlq = _freshly_sampled(ledger)
    # The DLQ is read after the sample, so that a letter that the sample found consumed cannot die unseen.
    if dlq.info.access != Access.HOLD:
        read_dlq()
    verdict = _deaths(ledger, final=True) or _doubts(operation, dlq)
    if not verdict:
        with lease.writing():
            ledger.row.update(trial_passed=True)
    return verdict


def _freshly_sampled(ledger: Ledger) -> Status:
    asked_at, dlq = time.time(), status.of_queue(ledger.lease.target)
    sampling.request_sample(dlq.source.pk)
    while (dlq.source.attempted_at or 0) < asked_at and time.time() < asked_at + SAMPLE_WAIT_SECONDS:
        ledger.lease.sleep(0.05)
        ledger.check()
        dlq = status.of_queue(ledger.lease.target)
    return dlq


def _deaths(ledger: Ledger, *, final: bool) -> Verdict | None:
    sent = ledger.items(State.DONE)
    new = Letter.objects.filter(dlq_id=ledger.lease.target, left_at=None, id__gt=ledger.operation.trial_after or 0)
    if again := list(new.filter(identity__in=sent.values("letter__identity")).values_list("id", flat=True)):
        error = mask(Payload.objects.values_list("error", flat=True).get(pk=again[0]))
        reason = f"{len(again):,} of the {sent.count():,} trial letter{pluralize(sent.count())} died again"
        return Verdict(Operation.State.STOPPED, f"{reason}: {error}" if error else f"{reason}.")
    # A consumer may wrap a message as it dies, and then we cannot recognise it.
    alike = new.filter(cause_id__in=sent.values("letter__cause_id"))
    if final and alike.exclude(sent_at__lt=ledger.operation.started_at or 0).exists():
        return Verdict(Operation.State.PAUSED, "New letters died of the same cause during the trial.")
    return None


def _doubts(operation: Operation, dlq: Status) -> Verdict | None:
    reasons = [_doubt(queue, dlq, operation.trial_sent_at or 0) for queue, _ in routing.destinations(operation, dlq)]
    if dlq.info.access in (Access.HOLD, Access.PARTIAL) and (dlq.reading.depth or 0) > store.present(dlq.id).count():
        reasons.append(f"{dlq.title} has messages that cannot be seen, and the trial letters may be among them.")
    return next((Verdict(Operation.State.PAUSED, reason) for reason in reasons if reason), None)


def _doubt(target: Status | None, dlq: Status, sent_at: float) -> str:
    """Why the trial letters' absence from the DLQ proves nothing."""
    if not target or target.reading.depth is None or (target.sampled_at or 0) <= sent_at:
        return "The destination could not be read after the trial."
    if not target.dlq or target.dlq.id != dlq.id:
        return f"{target.title} does not send its dead letters to {dlq.title}, so we would not see them die."
    reading, waited = target.reading, (target.sampled_at or 0) - sent_at
    # An approximate age is too old to show that the queue has moved on.
    if reading.depth and (reading.age_as_of or target.age_at_most is None or target.age_at_most >= waited):
        return f"The trial letters may still be waiting in {target.title}."
    if "in_flight" in reading.lower_bounds or (reading.in_flight and (target.in_flight_age or waited) >= waited):
        return f"The trial letters may still be in flight in {target.title}."
    return f"{target.title} has scheduled messages, which may be their retries." if reading.scheduled else ""
