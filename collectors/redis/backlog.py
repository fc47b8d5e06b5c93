"""A consumer group's true backlog.

A stream's length is retained history. Redis's `lag` is the backlog only until an entry is deleted or trimmed: after
that it can be missing or too high, so the entries are counted until it is seen to be right.
"""

from collections import deque
from typing import Any

from collectors.redis.link import Plan, succeeded
from collectors.redis.node import command

ENTRIES_PER_PAGE = 500
PAGES_PER_SAMPLE = 40  # A longer backlog is a lower bound until later samples have counted the rest.

Fields = dict[bytes, Any]
Position = tuple[int, int]


def order(entry_id: bytes) -> Position:
    milliseconds, _, sequence = entry_id.partition(b"-")
    return int(milliseconds), int(sequence)


class Backlog:
    def __init__(self, key: bytes) -> None:
        self.depth = 0
        self.exact = True
        self.oldest: bytes | None = None
        self.delivered = b""
        self.position: Position = (0, 0)  # Of the last entry delivered.
        self._key = key
        self._removed: int | None = None  # How many entries the stream has lost to deletes and trims.
        self._lag_is_true = False
        # The backlog as counted so far: each page's last id, and its number of entries.
        self._pages: deque[tuple[bytes, int]] = deque()
        self._first_page_is_old = False

    def measure(self, stream: Fields, group: Fields) -> Plan[None]:
        """From XINFO's replies. Raises a ResponseError, after which this object is of no use."""
        lag, self.exact = group.get(b"lag"), True
        self._forget_what_changed(stream, group[b"last-delivered-id"])
        if not stream[b"length"] or self.position >= order(last := stream[b"last-entry"][0]):
            self.depth, self.oldest = 0, None
        elif self.position < order(first := stream[b"first-entry"][0]):
            self.depth, self.oldest = stream[b"length"], first
        elif self._lag_is_true and lag is not None:
            self.depth = lag
            if self.oldest is None:
                [entries] = succeeded((yield [self._range(self.delivered, b"+", 1)]))
                self.oldest = entries[0][0] if entries else None
        else:
            self.exact = yield from self._count(last)
            self.depth = sum(count for _, count in self._pages)
        self._lag_is_true = self.exact and self.depth == lag

    def _range(self, after: bytes, last: bytes, count: int = ENTRIES_PER_PAGE) -> bytes:
        return command(b"XRANGE", self._key, b"(" + after, last, b"COUNT", count)

    def _forget_what_changed(self, stream: Fields, delivered: bytes) -> None:
        """Drop whatever we worked out that the group's moves, or the stream's losses, may have made false."""
        position = order(delivered)
        removed = stream[b"entries-added"] - stream[b"length"] if b"entries-added" in stream else None
        if removed is None or position < self.position:  # Redis 6 does not say what it lost.
            self._pages.clear()
            self._lag_is_true = False
        elif removed != self._removed:
            deleted = order(stream[b"max-deleted-entry-id"])
            if deleted > position:
                self._pages.clear()
            if deleted > self.position or order(stream[b"recorded-first-entry-id"]) > self.position:
                self._lag_is_true = False
        if position != self.position or removed is None or removed != self._removed:
            self.position, self._removed, self.oldest, self._first_page_is_old = position, removed, None, True
        self.delivered = delivered
        self._lag_is_true |= removed == 0

    def _count(self, last: bytes) -> Plan[bool]:
        """Bring the pages up to date, reading only the one that the group has reached and what is new."""
        pages = self._pages
        while pages and order(pages[0][0]) <= self.position:
            pages.popleft()
        if pages and self._first_page_is_old:
            [entries] = succeeded((yield [self._range(self.delivered, pages[0][0])]))
            pages[0] = (pages[0][0], len(entries))
            if entries:
                self.oldest = entries[0][0]
            else:
                pages.clear()
        self._first_page_is_old = False
        for _ in range(PAGES_PER_SAMPLE):
            start = pages[-1][0] if pages else self.delivered
            if order(start) >= order(last):
                return True
            [entries] = succeeded((yield [self._range(start, last)]))
            if not entries:
                return True
            if not pages:
                self.oldest = entries[0][0]
            carried = pages.pop()[1] if pages and pages[-1][1] + len(entries) <= ENTRIES_PER_PAGE else 0
            pages.append((entries[-1][0], carried + len(entries)))
        return pages[-1][0] == last
