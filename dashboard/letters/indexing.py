"""Keeps our letters the same as a DLQ's messages."""

import time
from collections.abc import Callable, Sequence
from itertools import accumulate

from collectors.contract import Bookmark, DeadLetters, DeadMessage
from dashboard.jobs.lease import Lease
from dashboard.letters import store
from dashboard.letters.lookout import Lookout
from dashboard.letters.models import Index, Letter
from dashboard.live.topics import publish

LETTERS_PER_WRITE = 5000
# How many known letters are read again before going on. One would not do, as it may have a twin.
OVERLAP = 50
OVERLAP_BYTES = 1_000_000


def follow(lease: Lease, dlq: DeadLetters) -> bool:
    """Catch up with a DLQ that is harmless to read. False if it changed under us, and needs another try."""
    whole = append(lease, dlq) or _compare(lease, dlq)
    note_read(lease, complete=whole)
    return whole


def scan(lease: Lease, dlq: DeadLetters, progress: Callable[[int], None]) -> bool:
    """Read a DLQ whose messages others can see us read. False if some could not be seen."""
    comparison = Comparison(lease)
    note_read(lease, complete=False)
    with dlq.visit() as visit:
        for page in visit.pages():
            comparison.see(page)
            progress(len(page))
    if visit.complete:  # A message that a partial scan did not see may well be there still.
        comparison.conclude()
    note_read(lease, complete=visit.complete)
    return visit.complete


def append(lease: Lease, dlq: DeadLetters, *, drop_oldest: bool = True) -> bool:
    """Add what came after our letters. False if more has changed than arrivals, and losses from the oldest end."""
    newest = list(store.present(lease.target).order_by("-id").values_list("ref", "size")[: OVERLAP + 1])
    totals = accumulate(size for _, size in newest)
    expected = [bytes(ref) for (ref, size), total in zip(newest, totals, strict=True) if total - size < OVERLAP_BYTES]
    count = Index.objects.get(pk=lease.target).present
    bookmark, left = Bookmark(count - len(expected) + 1, expected.pop()) if expected else Bookmark(), 0
    while (page := dlq.after(bookmark)) and page.messages:
        lease.check()
        bookmark, left, known = bookmark.past(*page), left + page.left, min(len(expected), len(page.messages))
        if any(message.ref != expected.pop() for message in page.messages[:known]):
            return False
        store.add(lease, page.messages[known:])
    if page is None or expected:
        return False
    return not (left := left + page.left) or (drop_oldest and _drop_oldest(lease, dlq, left))


def _drop_oldest(lease: Lease, dlq: DeadLetters, left: int) -> bool:
    """If it is the oldest letters that have left, as in a capped DLQ, record that."""
    first = dlq.after(Bookmark())
    oldest = list(store.present(lease.target).order_by("id").values_list("id", "ref")[: left + OVERLAP])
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
            store.move(lease.target, letter_ids[start : start + LETTERS_PER_WRITE], Letter.State.GONE)


class Comparison:
    """One pass over a whole DLQ: adds the messages that are new, and finds the letters that are gone."""

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._known = store.present(lease.target).filter(id__lte=store.newest_id()).order_by("id")
        self._lookout = Lookout.over(self._known)

    def see(self, page: Sequence[DeadMessage]) -> None:
        matches = self._lookout.match(page)
        store.add(self._lease, [message for message, letter in zip(page, matches, strict=True) if letter is None])

    def conclude(self) -> None:
        _gone(self._lease, self._lookout.unseen())
        rest = self._known.filter(id__gt=self._lookout.loaded_to).values_list("id", flat=True)
        while ids := list(rest[:LETTERS_PER_WRITE]):
            _gone(self._lease, ids)


def note_read(lease: Lease, *, complete: bool) -> None:
    with lease.writing():
        Index.objects.filter(pk=lease.target).update(read_at=time.time(), error="", complete=complete)
        publish(f"letters:{lease.target}")
