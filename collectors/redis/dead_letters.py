"""A DLQ that is a list. Reading it is harmless, and each batch moves exactly once."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from hashlib import sha1
from importlib.resources import files

from collectors.contract import Batch, Bookmark, DeadMessage, Outcome, Parcel, QueueInfo, Result
from collectors.formats import celery
from collectors.names import work_queue_of
from collectors.redis.link import Link

MAX_PAGE = 1000
PAGE_BYTES = 2_000_000  # Pages start small and grow towards this, as the entries' size is not known beforehand.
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

    def __init__(self, link: Link, dlq: QueueInfo) -> None:
        self._link = link
        self._key = dlq.key
        self._origin = work_queue_of(dlq.key)
        self._page_size = 2

    def visit(self) -> AbstractContextManager["ListVisit"]:
        return nullcontext(ListVisit(self))

    def after(self, bookmark: Bookmark) -> list[DeadMessage] | None:
        # The page overlaps the last by one entry, which shows whether anything before it has moved.
        passed = bookmark.passed
        entries = self._link.call("LRANGE", self._key, -passed - self._page_size, -max(passed, 1))
        if passed and not (entries and sha1(entries.pop()).digest() == bookmark.ref):
            return None
        if entries:
            fitting = PAGE_BYTES * len(entries) // (sum(map(len, entries)) + 1)
            self._page_size = max(1, min(self._page_size * 4, MAX_PAGE, fitting))
        return [
            DeadMessage(sha1(entry).digest(), entry, None, self._origin, None, distance)
            for distance, entry in enumerate(reversed(entries), passed)
        ]

    def pack(self, message: DeadMessage, target: QueueInfo) -> Parcel:
        if target.kind == "celery":
            return Parcel(message, target.key, celery.for_resending(message.body, target.name))
        if target.kind != "list":
            raise ValueError("Its destination is not a list.")
        return Parcel(message, target.key, message.body)

    def recall(self, batch: Batch, size: int) -> list[Outcome]:
        return self.move(batch, [], 0) or [Outcome(Result.AGAIN)] * size

    def move(self, batch: Batch, moves: Sequence[Move], shift: int) -> list[Outcome]:
        """`shift` is how many entries have left from before these since they were read."""
        keys = [self._key, f"queuewatch:operation:{batch.operation}".encode()]
        arguments: list[bytes | str | int] = []
        for message, target, body in moves:
            if target is not None and target not in keys[2:]:
                keys.append(target)
            arguments += (
                -1 if message.handle is None else message.handle - shift,
                message.ref.hex(),
                0 if target is None else keys.index(target, 2) + 1,
                b"=" if body is None else b"+" + body,
            )
        result = self._link.call("EVAL", _MOVE, len(keys), *keys, batch.number, JOURNAL_SECONDS, *arguments)
        return [_OUTCOMES[letter] for letter in result]


class ListVisit:
    def __init__(self, dlq: ListDeadLetters) -> None:
        self.complete = False
        self._dlq = dlq
        self._removed: set[int] = set()  # The handles, on the current page, of entries that have left.

    def pages(self) -> Iterator[list[DeadMessage]]:
        bookmark = Bookmark()
        while page := self._dlq.after(bookmark):
            self._removed = set()
            yield page
            bookmark = bookmark.past([message for message in page if message.handle not in self._removed])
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
        outcomes = self._dlq.move(batch, moves, len(self._removed)) or [Outcome(Result.AGAIN)] * len(moves)
        for (message, _, _), outcome in zip(moves, outcomes, strict=True):
            if outcome.result is Result.DONE and message.handle is not None:
                self._removed.add(message.handle)
        return outcomes
