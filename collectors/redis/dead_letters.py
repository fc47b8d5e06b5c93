"""A DLQ that is a list. Reading it is harmless, and each batch moves exactly once."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from hashlib import sha1
from importlib.resources import files

from collectors.contract import Batch, Bookmark, DeadMessage, Outcome, Page, Parcel, QueueInfo, Result
from collectors.formats import celery
from collectors.redis.link import Link
from collectors.redis.lists import PUSHED_RIGHT
from collectors.redis.tasks import priority_list

MAX_PAGE = 1000
PAGE_BYTES = 2_000_000  # Pages start small and grow towards this, as the entries' size is not known beforehand.
MAX_SHIFT_PAGES = 4  # How far back a bookmark that has moved is looked for.
JOURNAL_SECONDS = 30 * 86400  # How long after a crash a batch's result can still be recalled.

_MOVE = files(__package__).joinpath("move.lua").read_bytes()
_OUTCOMES = {
    ord("d"): Outcome(Result.DONE),
    ord("a"): Outcome(Result.AGAIN, "The DLQ keeps changing."),
    ord("t"): Outcome(Result.REFUSED, "Its destination is not a list."),
}

# A message, the key to push it to, and the bytes to push if they are not the DLQ's own.
Move = tuple[DeadMessage, bytes | None, bytes | None]


class ListDeadLetters:
    exactly_once = True

    def __init__(self, link: Link, dlq: QueueInfo, origin: bytes | None) -> None:
        self._link = link
        self._key = dlq.key
        self._origin = origin
        self._pushed_right = dlq.private == PUSHED_RIGHT
        self._sides: dict[bytes, str] = {}  # The end at which each destination's producers push.
        self._page_size = 2
        self._fitting = MAX_PAGE  # How many entries of the size last seen make a page.

    def visit(self) -> AbstractContextManager["ListVisit"]:
        return nullcontext(ListVisit(self))

    def after(self, bookmark: Bookmark) -> Page | None:
        # The page overlaps the last, which shows how far things have moved. A capped DLQ moves with each arrival.
        passed, entries, reach = bookmark.passed, [], 1
        if not passed:
            entries = self._read(0, self._page_size)
        while passed:
            start = max(passed - reach, 0)
            entries = self._read(start, passed + self._page_size)
            places = reversed(range(min(passed - start, len(entries))))
            if (at := next((at for at in places if sha1(entries[at]).digest() == bookmark.ref), None)) is not None:
                passed, entries = start + at + 1, entries[at + 1 :]
                break
            if not start or reach >= self._fitting * MAX_SHIFT_PAGES:
                return None
            reach *= 8
        self._page_size = min(self._page_size * 4, self._fitting)
        messages = [
            DeadMessage(sha1(entry).digest(), entry, None, self._origin, None, distance)
            for distance, entry in enumerate(entries, passed)
        ]
        return Page(messages, bookmark.passed - passed)

    def _read(self, start: int, end: int) -> list[bytes]:
        """By distance from the oldest end."""
        entries: list[bytes] = self._link.call(
            "LRANGE", self._key, *((start, end - 1) if self._pushed_right else (-end, -start - 1))
        )
        if entries:
            self._fitting = max(1, min(MAX_PAGE, PAGE_BYTES * len(entries) // (sum(map(len, entries)) + 1)))
        return entries if self._pushed_right else entries[::-1]

    def pack(self, message: DeadMessage, target: QueueInfo) -> Parcel:
        if target.kind == "celery":
            body, priority = celery.for_resending(celery.unwrapped(message.body), target.name)
            return Parcel(message, priority_list(target, priority), body)
        if target.kind != "list":
            raise ValueError("Its destination is not a list.")
        self._sides[target.key] = "R" if target.private == PUSHED_RIGHT else "L"
        return Parcel(message, target.key, message.body)

    def recall(self, batch: Batch, size: int) -> list[Outcome]:
        return self.move(batch, [], 0)[0] or [Outcome(Result.AGAIN)] * size

    def move(self, batch: Batch, moves: Sequence[Move], shift: int) -> tuple[list[Outcome], int]:
        """`shift` is how many earlier entries have left since these were read. Also gives how many more have."""
        keys = [self._key, f"queuewatch:operation:{batch.operation}".encode()]
        arguments: list[bytes | str | int] = []
        for message, target, body in moves:
            if target is not None and target not in keys[2:]:
                keys.append(target)
            arguments += (
                "" if message.handle is None else message.handle - shift,
                message.ref.hex(),
                0 if target is None else keys.index(target, 2) + 1,
                b"=" if body is None else b"+" + body,
            )
        sides = "".join(["R" if self._pushed_right else "L", "-", *(self._sides.get(key, "L") for key in keys[2:])])
        result, drift = self._link.call(
            "EVAL", _MOVE, len(keys), *keys, batch.number, JOURNAL_SECONDS, sides, *arguments
        )
        return [_OUTCOMES[letter] for letter in result], drift


class ListVisit:
    def __init__(self, dlq: ListDeadLetters) -> None:
        self.complete = False
        self._dlq = dlq
        self._removed: set[int] = set()  # The handles, on the current page, of entries that have left.
        self._drift = 0  # How many earlier entries others have removed since that page was read.

    def pages(self) -> Iterator[list[DeadMessage]]:
        bookmark = Bookmark()
        while (page := self._dlq.after(bookmark)) and page.messages:
            self._removed, self._drift = set(), 0
            yield page.messages
            kept = [message for message in page.messages if message.handle not in self._removed]
            bookmark = bookmark.past(kept, page.left)
        self.complete = page is not None

    def send(self, batch: Batch, parcels: Sequence[Parcel]) -> list[Outcome]:
        moves: list[Move] = [
            (message, target, None if message.handle is not None and body is message.body else body)
            for message, target, body in parcels
        ]
        return self._move(batch, moves)

    def remove(self, batch: Batch, messages: Sequence[DeadMessage]) -> list[Outcome]:
        return self._move(batch, [(message, None, None) for message in messages])

    def _move(self, batch: Batch, moves: list[Move]) -> list[Outcome]:
        outcomes, drift = self._dlq.move(batch, moves, len(self._removed) + self._drift)
        outcomes = outcomes or [Outcome(Result.AGAIN)] * len(moves)
        self._drift += drift
        for (message, _, _), outcome in zip(moves, outcomes, strict=True):
            if outcome.result is Result.DONE and message.handle is not None:
                self._removed.add(message.handle)
        return outcomes
