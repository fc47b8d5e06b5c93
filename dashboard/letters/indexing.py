"""Keeps our letters the same as a DLQ's messages."""

import json
import time
from collections.abc import Sequence
from itertools import accumulate

from django.db.models import F, Max, QuerySet

from collectors.contract import Bookmark, DeadLetters, DeadMessage
from collectors.formats import describe
from dashboard import sql
from dashboard.jobs.lease import Lease
from dashboard.letters import search
from dashboard.letters.lookout import Lookout
from dashboard.letters.models import Index, Letter, Payload
from dashboard.live.hub import publish
from dashboard.queues.models import Queue

LETTERS_PER_WRITE = 5000
# How many known letters are read again before going on. One would not do, as it may have a twin.
OVERLAP = 50
OVERLAP_BYTES = 1_000_000


def follow(lease: Lease, dlq: DeadLetters) -> bool:
    """Catch up with a DLQ that is harmless to read. False if it changed under us, and needs another try."""
    whole = _append(lease, dlq) or _compare(lease, dlq)
    note_read(lease, complete=whole)
    return whole


def _append(lease: Lease, dlq: DeadLetters) -> bool:
    """Add what came after our letters. False if more has changed than arrivals, and losses from the oldest end."""
    newest = list(present(lease.target).order_by("-id").values_list("ref", "size")[: OVERLAP + 1])
    totals = accumulate(size for _, size in newest)
    expected = [bytes(ref) for (ref, size), total in zip(newest, totals, strict=True) if total - size < OVERLAP_BYTES]
    count = Index.objects.get(pk=lease.target).present
    bookmark, left = Bookmark(count - len(expected) + 1, expected.pop()) if expected else Bookmark(), 0
    while (page := dlq.after(bookmark)) and page.messages:
        lease.check()
        bookmark, left, known = bookmark.past(*page), left + page.left, min(len(expected), len(page.messages))
        if any(message.ref != expected.pop() for message in page.messages[:known]):
            return False
        add(lease, page.messages[known:])
    if page is None or expected:
        return False
    return not (left := left + page.left) or _drop_oldest(lease, dlq, left)


def _drop_oldest(lease: Lease, dlq: DeadLetters, left: int) -> bool:
    """If it is the oldest letters that have left, as in a capped DLQ, record that."""
    first = dlq.after(Bookmark())
    oldest = list(present(lease.target).order_by("id").values_list("id", "ref")[: left + OVERLAP])
    refs = [message.ref for message in first.messages] if first else []
    for start in range(left, len(oldest)) if refs else ():
        if all(ours == theirs for (_, ours), theirs in zip(oldest[start:], refs, strict=False)):
            _gone(lease, [letter_id for letter_id, _ in oldest[:start]])
            return True
    return False


def _compare(lease: Lease, dlq: DeadLetters) -> bool:
    comparison, bookmark = Comparison(lease), Bookmark()
    while (page := dlq.after(bookmark)) and page.messages:
        lease.check()
        bookmark = bookmark.past(*page)
        comparison.see(page.messages)
    if page is not None:
        comparison.conclude()
    return page is not None


def _gone(lease: Lease, letter_ids: Sequence[int]) -> None:
    for start in range(0, len(letter_ids), LETTERS_PER_WRITE):
        with lease.writing():
            leave(lease.target, letter_ids[start : start + LETTERS_PER_WRITE], Letter.State.GONE)


class Comparison:
    """One pass over a whole DLQ: adds the messages that are new, and finds the letters that are gone."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        newest = Letter.objects.aggregate(id=Max("id"))["id"] or 0
        self._known = present(lease.target).filter(id__lte=newest).order_by("id")
        self._lookout = Lookout(lambda after, limit: self._known.filter(id__gt=after).values_list("id", "ref")[:limit])

    def see(self, page: Sequence[DeadMessage]) -> None:
        matches = self._lookout.match(page)
        add(self._lease, [message for message, letter in zip(page, matches, strict=True) if letter is None])

    def conclude(self) -> None:
        _gone(self._lease, self._lookout.unseen())
        rest = self._known.filter(id__gt=self._lookout.loaded_to).values_list("id", flat=True)
        while ids := list(rest[:LETTERS_PER_WRITE]):
            _gone(self._lease, ids)


def present(dlq_id: int) -> QuerySet[Letter]:
    return Letter.objects.filter(dlq_id=dlq_id, left_at=None, state=Letter.State.PRESENT)


def add(lease: Lease, messages: Sequence[DeadMessage]) -> None:
    if not messages:
        return
    dlq_id, now, state = lease.target, time.time(), Letter.State.PRESENT.value
    letters, payloads = [], []
    for ref, body, attributes, origin, sent_at, _ in messages:
        about = describe(body)
        stored = None if attributes is None else json.dumps(attributes)
        letters.append((dlq_id, ref, state, origin, len(body), now, sent_at, about.died_at, about.task, about.error))
        payloads.append((about.summary, stored, search.text_of(about), body))
    with lease.writing():
        before = Letter.objects.aggregate(id=Max("id"))["id"] or 0
        columns = ("dlq_id", "ref", "state", "origin", "size", "seen_at", "sent_at", "died_at", "task", "error")
        sql.insert(Letter, columns, letters)
        ids = Letter.objects.filter(dlq_id=dlq_id, left_at=None, id__gt=before).order_by("id").values_list("id")
        rows = [(*letter_id, *payload) for letter_id, payload in zip(ids, payloads, strict=True)]
        sql.insert(Payload, ("letter_id", "summary", "attributes", "text", "body"), rows)
        Index.objects.filter(pk=dlq_id).update(present=F("present") + len(messages))
        publish(f"letters:{dlq_id}")


def leave(dlq_id: int, letter_ids: Sequence[int], state: Letter.State) -> None:
    """Record that dead letters, present or held, are dead no longer. Call it in a transaction."""
    if not letter_ids:
        return
    letters, now = Letter.objects.filter(id__in=letter_ids), time.time()
    if count := letters.filter(state=Letter.State.PRESENT).update(state=state, left_at=now):
        Index.objects.filter(pk=dlq_id).update(present=F("present") - count)
    if count < len(letter_ids):
        held = letters.filter(state=Letter.State.HELD).update(state=state, left_at=now)
        Queue.objects.filter(pk=dlq_id).update(held=F("held") - held)
    publish(f"letters:{dlq_id}")


def note_read(lease: Lease, *, complete: bool) -> None:
    with lease.writing():
        Index.objects.filter(pk=lease.target).update(read_at=time.time(), error="", complete=complete)
        publish(f"letters:{lease.target}")
