"""What DLQs in Redis have in common. Reading them is harmless.

A batch moves exactly once in one script. Where there can be no script, for want of EVAL or because the keys are in
different hash slots, each letter is added to its destination and then removed, and so moves at least once.
"""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.resources import files
from typing import Any, ClassVar, NamedTuple

from redis.crc import key_slot
from redis.exceptions import ResponseError

from collectors.contract import Batch, Bookmark, BrokerError, DeadMessage, Outcome, Page, Parcel, QueueInfo, Result
from collectors.redis.link import Link
from collectors.redis.node import checked, is_wrong_type

MAX_PAGE = 1000
# These two keep a script to a few milliseconds.
MAX_BATCH = 500
BATCH_BYTES = 200_000
DEAR_SECONDS = 0.02
PAGE_BYTES = 2_000_000  # Pages start small and grow towards this, as the entries' size is not known beforehand.
JOURNAL_SECONDS = 30 * 86400  # How long after a crash a batch's result can still be recalled.
WRONG_TYPE = "Its destination is missing, or is not of the DLQ's type."

_OUTCOMES = {
    ord("d"): Outcome(Result.DONE),
    ord("a"): Outcome(Result.AGAIN, "The DLQ keeps changing."),
    ord("t"): Outcome(Result.REFUSED, WRONG_TYPE),
}

Argument = bytes | str | int


class Move(NamedTuple):
    message: DeadMessage
    target: int  # Its index among the script's keys, or 0 for none.
    body: bytes | None  # None for what the DLQ itself has.


def script(module: str, name: str) -> bytes:
    """The file of that name beside the module, after the start that all such scripts share."""
    return (files(__package__) / "journal.lua").read_bytes() + (files(module.rpartition(".")[0]) / name).read_bytes()


class RedisDlq(ABC):
    refs_repeat = False
    SCRIPT: ClassVar[bytes]

    def __init__(self, link: Link, dlq: QueueInfo, origin: bytes | None, *, scripts: bool, cluster: bool) -> None:
        self.link = link
        self.info = dlq
        self._origin = origin
        self._scripts = scripts
        self._cluster = cluster
        self._page_size = 2
        self._entry_size = 1  # On the last page, on average.

    @abstractmethod
    def after(self, bookmark: Bookmark) -> Page | None: ...

    @abstractmethod
    def pack(self, message: DeadMessage, target: QueueInfo) -> Parcel: ...

    @abstractmethod
    def arguments(self, targets: Sequence[bytes], moves: Sequence[Move], shift: int) -> list[Argument]:
        """The script's own. `shift` is how many earlier entries have left since these were read."""

    @abstractmethod
    def adding(self, parcel: Parcel) -> bytes:
        """The command that adds it to its destination."""

    @abstractmethod
    def removing(self, message: DeadMessage) -> bytes: ...

    def prepare(self, targets: Collection[bytes]) -> None:  # noqa: B027
        """Make destinations ready for a batch. It must be harmless to do so twice, or for a batch that never runs."""

    def batch_limit(self, bookmark: Bookmark) -> int:
        return max(1, min(MAX_BATCH, BATCH_BYTES // self._entry_size))

    def lane(self, message: DeadMessage, target: QueueInfo) -> Hashable:
        return None

    def is_exactly_once(self, targets: Collection[QueueInfo]) -> bool:
        keys = [self.info.key, self._journal(""), *(target.key for target in targets)]
        return self._scripts and not (self._cluster and len(set(map(key_slot, keys))) > 1)

    def visit(self, *, exactly_once: bool = False, taking: int | None = None) -> AbstractContextManager["RedisVisit"]:
        return nullcontext(RedisVisit(self, exactly_once))

    def recall(self, batch: Batch, size: int) -> list[Outcome]:
        return self.move(batch, [], [], 0)[0] or [Outcome(Result.AGAIN)] * size

    def move(
        self, batch: Batch, targets: Sequence[bytes], moves: Sequence[Move], shift: int
    ) -> tuple[list[Outcome], int]:
        """Also gives how many more earlier entries had left."""
        keys = [self.info.key, self._journal(batch.operation), *targets]
        own = self.arguments(targets, moves, shift)
        letters, drift = self.link.call("EVAL", self.SCRIPT, len(keys), *keys, batch.number, JOURNAL_SECONDS, *own)
        return [_OUTCOMES[letter] for letter in letters], drift

    @property
    def _fitting(self) -> int:
        """How many entries make a page."""
        return max(1, min(MAX_PAGE, PAGE_BYTES // self._entry_size))

    def _note_sizes(self, bodies: Sequence[bytes]) -> None:
        if bodies:
            self._entry_size = sum(map(len, bodies)) // len(bodies) + 1
        self._page_size = min(self._page_size * 4, self._fitting)

    def _journal(self, operation: str) -> bytes:
        """In the DLQ's hash slot."""
        tag = re.match(rb"[^{]*\{([^}]+)\}", self.info.key)
        return b"queuewatch:operation:{%s}:%s" % (tag[1] if tag else self.info.key, operation.encode())


class RedisVisit:
    def __init__(self, dlq: RedisDlq, exactly_once: bool) -> None:
        self.complete = False
        self.batch_limit = MAX_BATCH
        self._dlq = dlq
        self._exactly_once = exactly_once
        self._removed: set[Any] = set()  # The handles, on the current page, of entries that have left.
        self._drift = 0  # How many earlier entries others have removed since that page was read.

    def pages(self) -> Iterator[list[DeadMessage]]:
        bookmark = Bookmark()
        while (page := self._dlq.after(bookmark)) and page.messages:
            self._removed, self._drift, self.batch_limit = set(), 0, self._dlq.batch_limit(bookmark)
            yield page.messages
            kept = [message for message in page.messages if message.handle not in self._removed]
            bookmark = bookmark.past(kept, page.left)
        self.complete = page is not None

    def send(self, batch: Batch, parcels: Sequence[Parcel]) -> list[Outcome]:
        targets = {target: index for index, target in enumerate({parcel.target for parcel in parcels}, 3)}
        self._dlq.prepare(targets)
        if not self._exactly_once:
            replies = self._dlq.link.pipeline([self._dlq.adding(parcel) for parcel in parcels])
            return [
                _failure(reply) or Outcome(Result.DONE if parcel.message.handle is None else Result.SENT)
                for parcel, reply in zip(parcels, replies, strict=True)
            ]
        moves = [
            Move(message, targets[target], None if message.handle is not None and body is message.body else body)
            for message, target, body in parcels
        ]
        return self._move(batch, list(targets), moves)

    def remove(self, batch: Batch, messages: Sequence[DeadMessage]) -> list[Outcome]:
        if self._exactly_once:
            return self._move(batch, [], [Move(message, 0, None) for message in messages])
        outcomes = []
        for message in messages:  # One at a time, as each may search a long list.
            try:
                [reply] = self._dlq.link.pipeline([self._dlq.removing(message)])
            except BrokerError as error:  # Some may be gone by now, so this is never "nothing happened".
                raise BrokerError(str(error)) from None
            outcomes.append(
                Outcome(Result.DONE) if isinstance(reply, int) else _failure(reply) or Outcome(Result.AGAIN)
            )
        return self._note(messages, outcomes)

    def _move(self, batch: Batch, targets: list[bytes], moves: list[Move]) -> list[Outcome]:
        started = time.monotonic()
        outcomes, drift = self._dlq.move(batch, targets, moves, len(self._removed) + self._drift)
        if (
            took := time.monotonic() - started
        ) > DEAR_SECONDS:  # As deep in a long list. Leave Redis as long to itself.
            time.sleep(took)
        self._drift += drift
        return self._note([move.message for move in moves], outcomes or [Outcome(Result.AGAIN)] * len(moves))

    def _note(self, messages: Sequence[DeadMessage], outcomes: list[Outcome]) -> list[Outcome]:
        pairs = zip(messages, outcomes, strict=True)
        self._removed.update(message.handle for message, outcome in pairs if outcome.result is Result.DONE)
        self._removed.discard(None)
        return outcomes


def _failure(reply: Any) -> Outcome | None:
    if reply is None or is_wrong_type(reply):
        return Outcome(Result.REFUSED, WRONG_TYPE)
    if isinstance(reply, ResponseError):
        try:
            checked(reply)
        except BrokerError as error:
            return Outcome(Result.REFUSED if error.permanent else Result.AGAIN, str(error))
    return None
