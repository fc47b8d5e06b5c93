"""Carries out a redrive or a purge: finds the selected letters in the DLQ, and moves them batch by batch."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from django.db.models import QuerySet

from collectors.contract import Batch, BrokerError, DeadLetters, DeadMessage, Outcome, Parcel, Result, Visit
from dashboard.letters import indexing, operations
from dashboard.letters.ledger import ITEMS_PER_WRITE, Ledger, State
from dashboard.letters.lookout import Lookout
from dashboard.letters.models import Item, Letter, Operation, Payload
from dashboard.queues import status

MAX_BATCH = 500  # Keeps a Redis script to a few milliseconds.
BATCHES_PER_SECOND = 5  # When the rate is limited.
HELD_BATCH_BYTES = 4_000_000
FRUITLESS_VISITS = 3

Found = tuple[int, DeadMessage]  # A letter's id, and its message.


class Mover:
    def __init__(self, ledger: Ledger, dlq: DeadLetters) -> None:
        self._ledger = ledger
        self._dlq = dlq
        operation = ledger.operation
        self._redrive = operation.action == Operation.Action.REDRIVE
        self._rate = operation.rate
        self._batch_size = max(1, min(MAX_BATCH, self._rate // BATCHES_PER_SECOND)) if self._rate else MAX_BATCH
        self._next_batch_at = 0.0
        queue = status.of_queue(operation.dlq_id)
        self._queues = operations.queues_by_key(queue)
        self._chosen = status.of_source(queue.source).get(operation.target_id or 0)
        self._removing: set[int] = set()
        self._obstacle = ""  # Why the last batch that must be tried again failed.

    def run(self) -> None:
        ledger = self._ledger
        self._move_held()
        fruitless = 0
        unsettled = ledger.items(State.PENDING, State.REMOVING)
        while True:
            # An overlapping operation, or someone else, may have taken some since the preview.
            ledger.settle_all(ledger.items(State.PENDING).exclude(letter__left_at=None), State.MISSING)
            if not unsettled.exists():
                return
            before = ledger.settled
            self._visit()
            if self._obstacle and ledger.settled == before:
                raise BrokerError(self._obstacle)
            fruitless = fruitless + 1 if ledger.settled == before else 0
            if fruitless == FRUITLESS_VISITS:
                reason = "It was not seen in the DLQ. Another reader may be hiding it."
                ledger.settle_all(ledger.items(State.PENDING), State.FAILED, reason)
                return

    def _move_held(self) -> None:
        ledger = self._ledger
        held = ledger.items(State.PENDING).filter(letter__state=Letter.State.HELD)
        if not self._redrive:
            ledger.settle_all(held, State.DONE)
            return
        with self._dlq.visit() as visit:
            for found in _copies(held.values_list("letter_id", "letter__size"), self._batch_size):
                self._move(visit, found)
        if self._obstacle:
            raise BrokerError(self._obstacle)

    def _visit(self) -> None:
        ledger = self._ledger
        wanted = ledger.items(State.PENDING, State.REMOVING).values_list("letter_id", "letter__ref")
        lookout = Lookout(lambda after, limit: wanted.filter(letter_id__gt=after)[:limit])
        self._removing = set(ledger.items(State.REMOVING).values_list("letter_id", flat=True))
        self._obstacle = ""
        with self._dlq.visit() as visit:
            for page in visit.pages():
                ledger.check()
                found = [(letter, message) for letter, message in zip(lookout.match(page), page, strict=True) if letter]
                for start in range(0, len(found), self._batch_size):
                    self._move(visit, found[start : start + self._batch_size])
                if lookout.satisfied():
                    return
        if visit.complete:
            unseen = lookout.unseen()
            for start in range(0, len(unseen), ITEMS_PER_WRITE):
                self._settle_unseen(unseen[start : start + ITEMS_PER_WRITE])

    def _settle_unseen(self, letter_ids: list[int]) -> None:
        missing = [letter for letter in letter_ids if letter not in self._removing]
        with self._ledger.lease.writing():
            self._ledger.settle([letter for letter in letter_ids if letter in self._removing], State.DONE)
            self._ledger.settle(missing, State.MISSING)
            indexing.leave(self._ledger.lease.target, missing, Letter.State.GONE)

    def _move(self, visit: Visit, found: Sequence[Found]) -> None:
        self._pace(len(found))
        if self._redrive:
            sent = [each for each in found if each[0] in self._removing]
            found = sent + self._send(visit, [each for each in found if each[0] not in self._removing])
        if found:
            ids = [letter for letter, _ in found]
            outcomes = self._batch(ids, lambda batch: visit.remove(batch, [each for _, each in found]), sending=False)
            if all(outcome.result is Result.REFUSED for outcome in outcomes):  # Going on would only make duplicates.
                raise BrokerError(outcomes[0].reason, permanent=True)

    def _send(self, visit: Visit, found: Sequence[Found]) -> list[Found]:
        """Gives those that were sent and have yet to be removed."""
        ids: list[int] = []
        parcels: list[Parcel] = []
        refused: dict[str, list[int]] = {}
        for letter_id, message in found:
            try:
                if not (target := self._queues.get(message.origin, self._chosen)):
                    raise ValueError("Its destination no longer exists.")
                parcels.append(self._dlq.pack(message, target.info))
                ids.append(letter_id)
            except ValueError as error:
                refused.setdefault(str(error), []).append(letter_id)
        for reason, refused_ids in refused.items():
            with self._ledger.lease.writing():
                self._ledger.settle(refused_ids, State.FAILED, reason)
        if not ids:
            return []
        outcomes = self._batch(ids, lambda batch: visit.send(batch, parcels), sending=True)
        results = zip(ids, parcels, outcomes, strict=True)
        return [(letter, parcel.message) for letter, parcel, outcome in results if outcome.result is Result.SENT]

    def _batch(self, ids: list[int], act: Callable[[Batch], list[Outcome]], *, sending: bool) -> list[Outcome]:
        try:
            outcomes = act(self._ledger.open(ids, sending=sending))
        except BrokerError as error:
            if error.permanent:  # Any other leaves the batch open, to be recalled.
                self._ledger.close(ids, [Outcome(Result.AGAIN)] * len(ids), sending=sending)
            raise
        self._ledger.close(ids, outcomes, sending=sending)
        retries = [outcome for outcome in outcomes if outcome.result in (Result.AGAIN, Result.UNKNOWN)]
        if retries:
            self._obstacle = retries[0].reason
        # With the broker out of reach, each further batch would only add to the possible duplicates.
        if all(outcome.result is Result.UNKNOWN for outcome in outcomes):
            raise BrokerError(self._obstacle)
        return outcomes

    def _pace(self, letters: int) -> None:
        if self._rate:
            self._ledger.lease.sleep(max(0, self._next_batch_at - time.monotonic()))
            self._next_batch_at = time.monotonic() + letters / self._rate
        self._ledger.check()


def _copies(held: QuerySet[Item, tuple[int, int]], batch_size: int) -> Iterator[list[Found]]:
    """Held letters as messages, in batches of bounded length and bytes."""
    after = 0
    while sizes := list(held.filter(letter_id__gt=after)[:batch_size]):
        totals = accumulate(size for _, size in sizes)
        ids = [letter for (letter, size), total in zip(sizes, totals, strict=True) if total - size < HELD_BATCH_BYTES]
        copies = Payload.objects.filter(pk__in=ids).order_by("pk")
        yield [
            (letter, DeadMessage(bytes(ref), bytes(body), attributes, bytes(origin) if origin else None))
            for letter, ref, body, attributes, origin in copies.values_list(
                "pk", "letter__ref", "body", "attributes", "letter__origin"
            )
        ]
        after = ids[-1]
