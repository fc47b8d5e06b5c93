"""Writes down each batch before the broker sees it, and its outcome after, so that a crash loses nothing."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from django.db.models import F, QuerySet

from collectors.contract import Batch, BrokerError, DeadLetters, Outcome, Result
from dashboard.jobs.lease import Lease
from dashboard.letters import indexing
from dashboard.letters.models import Item, Letter, Operation
from dashboard.live.hub import publish

ITEMS_PER_WRITE = 5000

State = Item.State


class Cancelled(Exception):
    pass


class Ledger:
    def __init__(self, lease: Lease, operation: Operation) -> None:
        self.lease = lease
        self.operation = operation
        self.settled = 0  # Items settled since this ledger was opened.
        self._row = Operation.objects.filter(pk=operation.pk)
        self._redrive = operation.action == Operation.Action.REDRIVE

    def items(self, *states: State) -> QuerySet[Item]:
        return Item.objects.filter(operation=self.operation, state__in=states).order_by("letter_id")

    def check(self) -> None:
        self.lease.check()
        if self._row.exclude(cancelled_by="").exists():
            raise Cancelled

    def open(self, letter_ids: Sequence[int], *, sending: bool) -> Batch:
        with self.lease.writing():
            self.operation.batch += 1
            self._row.update(batch=self.operation.batch, open_batch={"sending": sending, "letters": list(letter_ids)})
        return Batch(self.operation.token.hex, self.operation.batch)

    def close(self, letter_ids: Sequence[int], outcomes: Sequence[Outcome], *, sending: bool) -> None:
        grouped = defaultdict(list)
        for letter_id, outcome in zip(letter_ids, outcomes, strict=True):
            grouped[outcome].append(letter_id)
        with self.lease.writing():
            for (result, reason), ids in grouped.items():
                if result is Result.DONE:
                    self.settle(ids, State.DONE)
                elif result is Result.SENT or (result is Result.UNKNOWN and not sending):
                    self._some(ids).update(state=State.REMOVING)
                elif result is Result.UNKNOWN:
                    self.count(possible_duplicates=len(ids))
                elif result is Result.REFUSED and self._redrive and not sending:
                    self.count(possible_duplicates=len(ids))
                    self.settle(ids, State.FAILED, f"It was sent, but is still in the DLQ too. {reason}")
                elif result is Result.REFUSED:
                    self.settle(ids, State.FAILED, reason)
            self._row.update(open_batch=None, error="")

    def recover(self, dlq: Callable[[], DeadLetters]) -> None:
        """Account for the batch that was open when the last runner stopped."""
        if not (opened := self.operation.open_batch):
            return
        try:
            outcomes = dlq().recall(Batch(self.operation.token.hex, self.operation.batch), len(opened["letters"]))
        except BrokerError as error:
            # Only the broker knows, so wait for it, whatever the error. An operator can end the wait.
            if not self.operation.cancelled_by:
                raise BrokerError(str(error)) from None
            outcomes = [Outcome(Result.UNKNOWN)] * len(opened["letters"])
        self.close(opened["letters"], outcomes, sending=opened["sending"])

    def settle(self, letter_ids: Sequence[int], state: State, reason: str = "") -> None:
        """Give items their final state. Call it in a transaction."""
        self._some(letter_ids).update(state=state, reason=reason)
        self.count(**{state.name.lower(): len(letter_ids)})
        self.settled += len(letter_ids)
        if state == State.DONE and self.operation.action != Operation.Action.UNDO:
            indexing.leave(
                self.lease.target, letter_ids, Letter.State.REDRIVEN if self._redrive else Letter.State.PURGED
            )

    def settle_all(self, items: QuerySet[Item], state: State, reason: str = "") -> None:
        after = 0
        while ids := list(items.filter(letter_id__gt=after).values_list("letter_id", flat=True)[:ITEMS_PER_WRITE]):
            with self.lease.writing():
                self.settle(ids, state, reason)
            after = ids[-1]

    def count(self, **amounts: int) -> None:
        self._row.update(**{name: F(name) + amount for name, amount in amounts.items()})
        publish(f"letters:{self.lease.target}", f"operation:{self.operation.pk}")

    def _some(self, letter_ids: Sequence[int]) -> QuerySet[Item]:
        return Item.objects.filter(operation=self.operation, letter_id__in=letter_ids)
