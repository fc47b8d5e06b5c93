"""Counts the jobs of one of Sidekiq's sorted sets by queue, which only the jobs themselves name.

The set is cut into stretches by score. Counting a stretch costs Redis a microsecond, so each sample counts them all
and reads again only those that changed.
"""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from collectors.formats.sidekiq import queue_of
from collectors.redis.link import Link
from collectors.redis.node import command

JOBS_PER_READ = 200
# With more changed than either of these allows, the counts are lower bounds until later samples have caught up.
JOBS_PER_SAMPLE = 20_000
BYTES_PER_SAMPLE = 20_000_000


@dataclass(slots=True)
class Stretch:
    low: float  # It ends where the next begins.
    size: int = 0
    counts: Counter[bytes | None] = field(default_factory=Counter)
    read: int = 0  # How many of its jobs have been read since it last changed.


class Tally:
    def __init__(self, key: bytes) -> None:
        self.key = key
        self.size = 0
        self.counts = Counter[bytes | None]()
        self.exact = False
        self.error: Exception | None = None
        self.lowest: float | None = None  # Scores, as is the next.
        self.highest: float | None = None
        self._stretches = [Stretch(-math.inf)]
        self._turn = 0

    def update(self, link: Link) -> None:
        ends = [command("ZRANGE", self.key, at, at, "WITHSCORES") for at in (0, -1)]
        counting = [command("ZCOUNT", self.key, *self._span(at)) for at in range(len(self._stretches))]
        size, first, last, *sizes = replies = link.pipeline([command("ZCARD", self.key), *ends, *counting])
        if error := next((reply for reply in replies if isinstance(reply, Exception)), None):
            self.error, self.exact, self.counts = error, False, Counter()
            return
        lowest, highest = (float(end[1]) if end else None for end in (first, last))
        # A job may leave as another arrives, with no change in size. Jobs mostly leave at the start and arrive at the
        # end, so those are checked by their scores, and the rest are read again in turn.
        self._turn += 1
        filled = [stretch for stretch in self._stretches if stretch.size]
        for stretch, now in zip(self._stretches, sizes, strict=True):
            if now != stretch.size:
                if now < stretch.size:
                    stretch.counts = Counter()
                stretch.size, stretch.read = now, 0
        if filled and lowest != self.lowest:
            filled[0].counts, filled[0].read = Counter(), 0
        for stretch in (filled[self._turn % len(filled)], *filled[-1:] * (highest != self.highest)) if filled else ():
            if stretch.size <= JOBS_PER_READ:
                stretch.read = 0
        self.size, self.lowest, self.highest, self.error = size, lowest, highest, None
        self.exact = self._catch_up(link)
        self._merge()
        self.counts = Counter()
        for stretch in self._stretches:
            self.counts.update(stretch.counts)

    def _span(self, at: int) -> tuple[str, str]:
        high = f"({self._stretches[at + 1].low!r}" if at + 1 < len(self._stretches) else "+inf"
        return repr(self._stretches[at].low), high

    def _catch_up(self, link: Link) -> bool:
        at = jobs_read = bytes_read = 0
        while at < len(self._stretches):
            stretch = self._stretches[at]
            if stretch.read >= stretch.size:
                at += 1
                continue
            if jobs_read >= JOBS_PER_SAMPLE or bytes_read >= BYTES_PER_SAMPLE:
                return False
            page = ("BYSCORE", "LIMIT", stretch.read, JOBS_PER_READ, "WITHSCORES")
            [reply] = link.pipeline([command("ZRANGE", self.key, *self._span(at), *page)])
            if not isinstance(reply, list):
                return False
            self._count(at, reply)
            jobs_read, bytes_read = jobs_read + len(reply) // 2, bytes_read + sum(map(len, reply))
        return True

    def _count(self, at: int, reply: list[Any]) -> None:
        stretch, jobs, scores = self._stretches[at], reply[::2], reply[1::2]
        if len(jobs) < JOBS_PER_READ:
            stretch.size = stretch.read + len(jobs)
        elif scores[0] != scores[-1] and stretch.read + len(jobs) < stretch.size:
            # Cut it before the last score. Jobs that share one score cannot be parted, and are read page by page.
            jobs = jobs[: scores.index(scores[-1])]
            self._stretches.insert(at + 1, Stretch(float(scores[-1]), stretch.size - stretch.read - len(jobs)))
            stretch.size = stretch.read + len(jobs)
        if not stretch.read:
            stretch.counts = Counter()
        stretch.counts.update(map(queue_of, jobs))
        stretch.read += len(jobs)

    def _merge(self) -> None:
        merged = self._stretches[:1]
        for stretch in self._stretches[1:]:
            last = merged[-1]
            is_small = not stretch.size or last.size + stretch.size <= JOBS_PER_READ // 2
            if is_small and (last.read, stretch.read) == (last.size, stretch.size):
                last.size = last.read = last.size + stretch.size
                last.counts.update(stretch.counts)
            else:
                merged.append(stretch)
        self._stretches = merged
