"""Writes down each batch before the broker sees it, and its outcome after, so that a crash loses nothing."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby
from operator import itemgetter

from django.db.models import QuerySet

from collectors.contract import Batch, BrokerError, DeadLetters, Outcome, Result
from dashboard import sql
from dashboard.jobs.lease import Lease
from dashboard.letters import store
from dashboard.letters.models import Item, Letter, Operation
from dashboard.live.topics import publish
from dashboard.queues.models import Source

ITEMS_PER_WRITE = 5000
CHECK_SECONDS = 0.1  # How often a fast operation looks whether it has been cancelled.
BATCHES_PER_SECOND = 5  # When the rate is limited.
CATCH_UP_SECONDS = 0.5  # How much of a delay is made up for. More would come as a burst.

State = Item.State
Action = Operation.Action

RESTORABLE = (Letter.State.PURGED, Letter.State.GONE)
_BECOMES = {
    Action.REDRIVE: Letter.State.REDRIVEN,
    Action.PURGE: Letter.State.PURGED,
    Action.HOLD: Letter.State.HELD,
    Action.UNDO: Letter.State.HELD,
}


class Cancelled(Exception):
    pass


class Ledger:
    def __init__(self, lease: Lease, operation: Operation) -> None:
        self.lease = lease
        self.operation = operation
        self.settled = 0  # Items settled since this ledger was opened.
        self.obstacle = ""  # Why the last batch that must be tried again failed.
        self.row = Operation.objects.filter(pk=operation.pk)
        self._checked_at = 0.0
        self._next_batch_at = 0.0

    def items(self, *states: State) -> QuerySet[Item]:
        return Item.objects.filter(operation=self.operation, state__in=states).order_by("letter_id")

    def check(self) -> None:
        """For a pause between steps. Opening a batch checks the lease itself."""
        if time.monotonic() - self._checked_at >= CHECK_SECONDS:
            self.lease.check()
            if self.row.exclude(cancelled_by="").exists():
                raise Cancelled
            if (source := Source.everything.only("name", "options").get(queue=self.lease.target)).read_only:
                raise BrokerError(f"{source.name} has been made read-only.", permanent=True)
            self._checked_at = time.monotonic()

    def batch_size(self, most: int) -> int:
        rate = self.operation.rate
        return min(most, max(1, rate // BATCHES_PER_SECOND)) if rate else most

    def pace(self, letters: int) -> None:
        """Wait until the rate allows another batch, which has so many letters."""
        while (left := self._next_batch_at - time.monotonic()) > 0:
            self.lease.sleep(min(left, 1))
            self.check()
        if rate := self.operation.rate:
            now = time.monotonic()
            self._next_batch_at = max(self._next_batch_at or now, now - CATCH_UP_SECONDS) + letters / rate

    def run(self, ids: Sequence[int], act: Callable[[Batch], list[Outcome]], *, sending: bool) -> list[Outcome]:
        """Have the broker act on one batch of letters."""
        with self.lease.writing():
            self.operation.batch += 1
            opened = json.dumps({"sending": sending, "letters": list(ids)})
            sql.update(Operation, ("batch", "open_batch"), [(self.operation.batch, opened, self.operation.pk)])
        try:
            outcomes = act(self._batch)
        except BrokerError as error:
            if error.permanent:  # Any other leaves the batch open, to be recalled.
                self._close(ids, [Outcome(Result.AGAIN)] * len(ids), sending=sending)
            raise
        kinds = self._close(ids, outcomes, sending=sending)
        self.obstacle = next(
            (each.reason for each in kinds if each.result in (Result.AGAIN, Result.UNKNOWN)), self.obstacle
        )
        # With the broker out of reach, or refusing to delete, each further batch would only make more duplicates.
        if all(each.result is Result.UNKNOWN for each in kinds):
            raise BrokerError(self.obstacle)
        if not sending and all(each.result is Result.REFUSED for each in kinds):
            raise BrokerError(kinds[0].reason, permanent=True)
        return outcomes

    def recover(self, dead_letters: Callable[[], DeadLetters]) -> None:
        """Account for the batch that was open when the last runner stopped."""
        if not (opened := self.operation.open_batch):
            return
        ids, sending = opened["letters"], opened["sending"]
        outcomes = [Outcome(Result.UNKNOWN)] * len(ids)
        try:
            if self.operation.exactly_once:
                outcomes = dead_letters().recall(self._batch, len(ids))
            elif not sending and dead_letters().refs_repeat:
                # Removing again could take a twin that was never sent. Better to risk a duplicate.
                with self.lease.writing():
                    self.count(possible_duplicates=len(ids))
                    self._close(ids, [Outcome(Result.DONE)] * len(ids), sending=False)
                return
        except BrokerError as error:
            # Only the broker knows, so wait for it, whatever the error. An operator can end the wait.
            if not self.operation.cancelled_by:
                raise BrokerError(str(error)) from None
        self._close(ids, outcomes, sending=sending)

    def settle(self, letter_ids: Sequence[int], state: State, reason: str = "") -> None:
        """Give items their final state. Call it in a transaction."""
        if not letter_ids:
            return
        self._mark(letter_ids, state, reason)
        self.count(**{state.name.lower(): len(letter_ids)})
        self.settled += len(letter_ids)
        if state == State.DONE:
            action = Action(self.operation.action)
            was = RESTORABLE if action == Action.UNDO else (Letter.State.PRESENT, Letter.State.HELD)
            store.move(self.lease.target, letter_ids, _BECOMES[action], was)

    def settle_all(self, items: QuerySet[Item], state: State, reason: str = "") -> None:
        after = 0
        while ids := list(items.filter(letter_id__gt=after).values_list("letter_id", flat=True)[:ITEMS_PER_WRITE]):
            with self.lease.writing():
                self.settle(ids, state, reason)
            after = ids[-1]

    def count(self, **amounts: int) -> None:
        sums = ", ".join(f"{name} = {name} + %s" for name in amounts)
        sql.execute_many(f"UPDATE letters_operation SET {sums} WHERE id = %s", [(*amounts.values(), self.operation.pk)])
        publish(f"letters:{self.lease.target}", f"operation:{self.operation.pk}")

    @property
    def _batch(self) -> Batch:
        return Batch(self.operation.token.hex, self.operation.batch)

    def _close(self, letter_ids: Sequence[int], outcomes: Sequence[Outcome], *, sending: bool) -> list[Outcome]:
        """Gives the distinct outcomes."""
        grouped = defaultdict[Outcome, list[int]](list)
        for outcome, run in groupby(zip(letter_ids, outcomes, strict=True), itemgetter(1)):
            grouped[outcome].extend(map(itemgetter(0), run))
        with self.lease.writing():
            for (result, reason), ids in grouped.items():
                if result is Result.DONE:
                    self.settle(ids, State.DONE)
                elif result is Result.SENT or (result is Result.UNKNOWN and not sending):
                    self._mark(ids, State.REMOVING)
                elif result is Result.UNKNOWN:
                    self.count(possible_duplicates=len(ids))
                elif result is Result.REFUSED and self.operation.action == Action.REDRIVE and not sending:
                    self.count(possible_duplicates=len(ids))
                    self.settle(ids, State.FAILED, f"It was sent, but is still in the DLQ too. {reason}")
                elif result is Result.REFUSED:
                    self.settle(ids, State.FAILED, reason)
            sql.update(Operation, ("open_batch", "error"), [(None, "", self.operation.pk)])
        return list(grouped)

    def _mark(self, letter_ids: Sequence[int], state: State, reason: str = "") -> None:
        chosen = f"operation_id = %s AND {sql.among('letter_id', letter_ids)}"
        statement = f"UPDATE letters_item SET state = %s, reason = %s WHERE {chosen}"
        sql.execute_many(statement, [(state.value, reason, self.operation.pk)])
