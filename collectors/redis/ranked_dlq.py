"""A DLQ whose entries are known by their digest, and read by their distance from the oldest end."""

from abc import abstractmethod

from collectors.contract import Bookmark, DeadMessage, Page
from collectors.redis.dead_letters import RedisDlq

MAX_SHIFT_PAGES = 4  # How far back a bookmark that has moved is looked for.


class RankedDlq(RedisDlq):
    @abstractmethod
    def read(self, start: int, end: int) -> list[DeadMessage]:
        """Oldest first. Each one's handle is its distance."""

    def after(self, bookmark: Bookmark) -> Page | None:
        # The page overlaps the last, which shows how far things have moved. A capped DLQ moves with each arrival.
        passed, reach = bookmark.passed, 1
        while True:
            start = max(passed - reach, 0)
            messages = self.read(start, passed + self._page_size)
            self._note_sizes([message.body for message in messages])
            if not passed:
                return Page(messages)
            places = reversed(range(min(passed - start, len(messages))))
            if (at := next((at for at in places if messages[at].ref == bookmark.ref), None)) is not None:
                return Page(messages[at + 1 :], passed - (start + at + 1))
            if not start or reach >= self._fitting * MAX_SHIFT_PAGES:
                return None
            reach *= 8
