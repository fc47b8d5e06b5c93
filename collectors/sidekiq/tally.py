"""Counts the jobs of one of Sidekiq's sorted sets by queue, which only the jobs themselves name.

The set is cut into stretches by score. Counting a stretch costs Redis a microsecond, so each sample counts them all
and reads again only those that changed. Jobs that share one score cannot be parted, and are read page by page.
"""

import math
from bisect import bisect_right
from collections import Counter, deque
from dataclasses import dataclass, field
from operator import attrgetter

from collectors.contract import BrokerError
from collectors.formats.sidekiq import queue_of
from collectors.redis.link import Link
from collectors.redis.node import checked, command

JOBS_PER_READ = 200
BYTES_PER_READ = 1_000_000
# With more changed than either of these allows, the counts are lower bounds until later samples have caught up.
JOBS_PER_SAMPLE = 20_000
BYTES_PER_SAMPLE = 20_000_000
# A job may leave a stretch as another arrives, with no change in its size. So this much is read again in turn.
CHECKED_BYTES_PER_SAMPLE = 500_000

Counts = Counter[bytes | None]


@dataclass(slots=True)
class Stretch:
    low: float
    high: float  # Not included.
    size: int = 0
    counts: Counts = field(default_factory=Counter)  # Lower bounds, and so exact if they add up to its size.
    is_changed: bool = True  # Since its last reading began.
    # A reading in progress: what it has counted, and the last of those jobs.
    fresh: Counts = field(default_factory=Counter)
    last: bytes | None = None

    @property
    def span(self) -> tuple[str, str]:
        return repr(self.low), "+inf" if self.high == math.inf else f"({self.high!r}"

    def resize(self, size: int) -> None:
        for counts in (self.counts, self.fresh) if size < self.size else ():
            counts -= Counter(dict.fromkeys(counts, self.size - size))  # Those that left may be of any queue.
        self.size, self.is_changed = size, True


class Tally:
    def __init__(self, key: bytes) -> None:
        self.key = key
        self.size = 0
        self.counts: Counts = Counter()
        self.exact = False
        self.error = ""
        self.lowest: float | None = None  # Scores, as is the next.
        self.highest: float | None = None
        self._stretches = [Stretch(-math.inf, math.inf)]
        self._job_bytes = BYTES_PER_READ // 10  # On the last page, on average.
        self._checked_to = -math.inf
        self._credit = 0  # Bytes that may be read again in turn.

    def update(self, link: Link) -> None:
        try:
            self._measure(link)
            self._catch_up(link)
        except BrokerError as error:
            if not error.permanent:
                raise
            self.error, self.exact, self.counts = str(error), False, Counter()
            return
        self._merge()
        self.error, self.counts = "", Counter()
        for stretch in self._stretches:
            self.counts.update(stretch.counts | stretch.fresh if stretch.fresh else stretch.counts)
        self.exact = all(stretch.counts.total() == stretch.size for stretch in self._stretches)

    @property
    def _page(self) -> int:
        return max(2, min(JOBS_PER_READ, BYTES_PER_READ // self._job_bytes))

    def _measure(self, link: Link) -> None:
        ends = [command("ZRANGE", self.key, at, at, "WITHSCORES") for at in (0, -1)]
        counting = [command("ZCOUNT", self.key, *stretch.span) for stretch in self._stretches]
        self.size, first, last, *sizes = map(checked, link.pipeline([command("ZCARD", self.key), *ends, *counting]))
        lowest, highest = (float(end[1]) if end else None for end in (first, last))
        # Jobs mostly leave at the start and arrive at the end, which the scores there show even if the size does not.
        if filled := [stretch for stretch in self._stretches if stretch.size]:
            filled[-1].is_changed |= highest != self.highest
            if lowest != self.lowest:
                filled[0].resize(0)
        for stretch, size in zip(self._stretches, sizes, strict=True):
            if size != stretch.size:
                stretch.resize(size)
        self.lowest, self.highest = lowest, highest

    def _catch_up(self, link: Link) -> None:
        """Each stretch that needs it gets one page in its turn, so that a long one holds no other up."""
        waiting = deque(each for each in self._stretches if each.is_changed or each.last is not None)
        jobs_left, bytes_left = JOBS_PER_SAMPLE, BYTES_PER_SAMPLE
        while waiting and jobs_left > 0 and bytes_left > 0:
            jobs, unfinished = self._read(link, waiting.popleft())
            waiting += unfinished
            jobs_left, bytes_left = jobs_left - len(jobs), bytes_left - sum(map(len, jobs))
        if waiting or not self.size:
            return
        self._credit = min(self._credit, 0) + CHECKED_BYTES_PER_SAMPLE
        at = bisect_right(self._stretches, self._checked_to, key=attrgetter("low")) - 1
        for stretch in self._stretches[at:] + self._stretches[:at]:
            if self._credit <= 0:
                break
            self._checked_to = stretch.high if stretch.high < math.inf else -math.inf
            if stretch.size > self._page:  # The next sample reads it, as if it had changed.
                stretch.is_changed = True
            elif stretch.size:
                self._read(link, stretch)
            self._credit -= stretch.size * self._job_bytes

    def _read(self, link: Link, stretch: Stretch) -> tuple[list[bytes], list[Stretch]]:
        """One page. Gives its jobs, and the stretches that it leaves to be read."""
        page, is_first = self._page, stretch.last is None
        if is_first:
            stretch.is_changed = False
            reply = link.call("ZRANGE", self.key, *stretch.span, "BYSCORE", "LIMIT", 0, page + 1, "WITHSCORES")
        else:  # By rank, as Redis would walk to an offset one job at a time.
            start = link.call("ZRANK", self.key, stretch.last or b"")
            start = link.call("ZCOUNT", self.key, "-inf", f"({stretch.low!r}") if start is None else start + 1
            reply = link.call("ZRANGE", self.key, start, start + page, "WITHSCORES")
        pairs = zip(reply[::2], map(float, reply[1::2]), strict=True)
        found = [(job, score) for job, score in pairs if stretch.low <= score < stretch.high]
        jobs, has_more, unfinished = [job for job, _ in found], len(found) > page, []
        self._job_bytes = sum(map(len, jobs)) // len(jobs) + 1 if jobs else self._job_bytes
        if is_first and has_more:
            is_tie = found[0][1] == found[-1][1]
            unfinished += self._cut(link, stretch, math.nextafter(found[0][1], math.inf) if is_tie else found[-1][1])
            jobs, has_more = [job for job, score in found if score < stretch.high], is_tie
        if stretch.last is not None and jobs and jobs[0] <= stretch.last:  # Our place has gone, so start again.
            stretch.counts, stretch.fresh = stretch.counts | stretch.fresh, Counter()
        stretch.fresh.update(map(queue_of, jobs))
        if has_more:
            stretch.last = jobs[-1]
            return jobs, [*unfinished, stretch]
        if is_first:
            stretch.size = len(jobs)
        is_whole = stretch.fresh.total() == stretch.size
        stretch.counts = stretch.fresh if is_whole else stretch.counts | stretch.fresh
        stretch.fresh, stretch.last, stretch.is_changed = Counter(), None, stretch.is_changed or not is_whole
        return jobs, unfinished

    def _cut(self, link: Link, stretch: Stretch, at: float) -> list[Stretch]:
        if at >= stretch.high:
            return []
        rest = Stretch(at, stretch.high)
        rest.size = link.call("ZCOUNT", self.key, *rest.span)
        stretch.high = at
        stretch.resize(max(0, stretch.size - rest.size))
        stretch.is_changed = False
        self._stretches.insert(bisect_right(self._stretches, at, key=attrgetter("low")), rest)
        return [rest]

    def _merge(self) -> None:
        merged = self._stretches[:1]
        for stretch in self._stretches[1:]:
            last = merged[-1]
            is_small = last.size + stretch.size <= self._page // 2 or (not stretch.size and last.size <= self._page)
            if is_small and not any(each.is_changed or each.last is not None for each in (last, stretch)):
                last.high, last.size = stretch.high, last.size + stretch.size
                last.counts.update(stretch.counts)
            else:
                merged.append(stretch)
        self._stretches = merged
