"""A DLQ that is a list. Its entries are known by their digest and their distance from the oldest end."""

from collections.abc import Sequence
from functools import cached_property
from hashlib import sha1

from collectors.contract import Bookmark, DeadMessage, Page, Parcel, QueueInfo
from collectors.formats import celery
from collectors.redis.dead_letters import WRONG_TYPE, Argument, Move, RedisDlq, script
from collectors.redis.lists import PUSHED_RIGHT
from collectors.redis.node import command
from collectors.redis.tasks import priority_list

MAX_SHIFT_PAGES = 4  # How far back a bookmark that has moved is looked for.
# Removing an entry means walking to it. This many steps take Redis about 10 ms.
STEPS_PER_BATCH = 8_000_000
MIN_BATCH = 16


class ListDlq(RedisDlq):
    refs_repeat = True
    SCRIPT = script("move_list.lua")

    @cached_property
    def _sides(self) -> dict[bytes, str]:
        """The end at which the DLQ, and each destination that has been packed for, is pushed to."""
        return {self.info.key: _side(self.info)}

    def after(self, bookmark: Bookmark) -> Page | None:
        # The page overlaps the last, which shows how far things have moved. A capped DLQ moves with each arrival.
        passed, reach = bookmark.passed, 1
        entries = [] if passed else self._read(0, self._page_size)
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
        messages = [
            DeadMessage(sha1(entry).digest(), entry, None, self._origin, None, distance)
            for distance, entry in enumerate(entries, passed)
        ]
        return Page(messages, bookmark.passed - passed)

    def pack(self, message: DeadMessage, target: QueueInfo) -> Parcel:
        if target.kind == "celery":
            body, priority = celery.for_resending(celery.unwrapped(message.body), target.name)
            return Parcel(message, priority_list(target, priority), body)
        if target.kind != "list":
            raise ValueError(WRONG_TYPE)
        self._sides[target.key] = _side(target)
        return Parcel(message, target.key, message.body)

    def arguments(self, targets: Sequence[bytes], moves: Sequence[Move], shift: int) -> list[Argument]:
        arguments: list[Argument] = ["".join(self._sides.get(key, "L") for key in (self.info.key, b"", *targets))]
        for message, target, body in moves:
            distance = "" if message.handle is None else message.handle - shift
            arguments += (distance, message.ref.hex(), target, b"=" if body is None else b"+" + body)
        return arguments

    def adding(self, parcel: Parcel) -> bytes:
        return command(f"{self._sides.get(parcel.target, 'L')}PUSH", parcel.target, parcel.body)

    def removing(self, message: DeadMessage) -> bytes:
        return command("LREM", self.info.key, 1 if _side(self.info) == "R" else -1, message.body)

    def batch_limit(self, bookmark: Bookmark) -> int:
        if bookmark.passed * (limit := super().batch_limit(bookmark)) <= STEPS_PER_BATCH:
            return limit
        from_nearer_end = min(bookmark.passed, self.link.call("LLEN", self.info.key) - bookmark.passed)
        return min(limit, max(MIN_BATCH, STEPS_PER_BATCH // max(from_nearer_end, 1)))

    def _read(self, start: int, end: int) -> list[bytes]:
        """By distance from the oldest end."""
        pushed_right = _side(self.info) == "R"
        entries: list[bytes] = self.link.call(
            "LRANGE", self.info.key, *((start, end - 1) if pushed_right else (-end, -start - 1))
        )
        self._note_sizes(entries)
        return entries if pushed_right else entries[::-1]


def _side(queue: QueueInfo) -> str:
    return "R" if queue.private == PUSHED_RIGHT else "L"
