"""Carries out a hold: receives a DLQ's messages, commits each, and only then deletes it."""

import sys
from collections.abc import Sequence

from collectors.contract import Access, BrokerError, DeadLetters, DeadMessage, Visit
from dashboard import sql
from dashboard.letters import store
from dashboard.letters.ledger import Ledger, State
from dashboard.letters.lookout import Lookout
from dashboard.letters.models import Item
from dashboard.queues.status import Status

CLOCK_SLACK_SECONDS = 0.5


def hold(ledger: Ledger, dlq: DeadLetters, queue: Status) -> None:
    operation = ledger.operation
    operation.refresh_from_db()
    lookout = Lookout.over(store.present(queue.id).filter(id__lte=store.newest_id()))
    # A late arrival is left where it is, unless having been received is already a step towards leaving the DLQ.
    latest = float("inf") if queue.info.access == Access.HOLD else operation.created_at + CLOCK_SLACK_SECONDS
    # Those that an earlier runner committed may come again. They are not to be counted twice, nor to be replaced.
    unsettled = set(ledger.items(State.PENDING, State.REMOVING).values_list("letter_id", flat=True))
    room = operation.total - operation.item_set.count()
    if room or unsettled:
        with dlq.visit(taking=room + len(unsettled) if queue.info.access == Access.HOLD else sys.maxsize) as visit:
            for page in visit.pages():
                taken = []
                for message, letter_id in zip(page, lookout.match(page), strict=True):
                    if letter_id in unsettled or (room and (message.sent_at or 0) <= latest):
                        room -= letter_id not in unsettled
                        unsettled.discard(letter_id or 0)
                        taken.append((message, letter_id))
                # Where a release could move messages on, none is kept waiting, as a cancel would release it.
                size = len(taken) if queue.info.access == Access.HOLD else ledger.batch_size(len(taken))
                while batch := taken[:size]:
                    del taken[:size]
                    ledger.pace(len(batch))
                    _take(ledger, visit, [message for message, _ in batch], [letter_id for _, letter_id in batch])
                ledger.check()
                if not (room or unsettled):
                    break
                ledger.pace(0)
    if ledger.obstacle:
        raise BrokerError(ledger.obstacle)
    operation.refresh_from_db()
    with ledger.lease.writing():
        unconfirmed = ledger.items(State.REMOVING).count()
        ledger.count(missing=max(0, operation.total - operation.settled - unconfirmed))


def _take(ledger: Ledger, visit: Visit, messages: Sequence[DeadMessage], matches: list[int | None]) -> None:
    added = iter(
        store.add(ledger.lease, [message for message, known in zip(messages, matches, strict=True) if not known])
    )
    ids = [known or next(added) for known in matches]
    with ledger.lease.writing():
        rows = [(ledger.operation.pk, letter_id) for letter_id in ids]
        sql.insert(Item, ("operation_id", "letter_id"), rows, "ON CONFLICT DO NOTHING")
    ledger.run(ids, lambda batch: visit.remove(batch, messages), sending=False)
