"""Recognises known letters among the messages that a DLQ shows."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from django.db.models import QuerySet

from collectors.contract import DeadMessage
from dashboard.letters.models import Letter

# Only this many letters are in memory at once. A DLQ that keeps an order shows them in about the order of their
# ids, and one that keeps none cannot show this many in one visit.
WINDOW = 120_000
LOAD = 10_000


class Lookout:
    def __init__(self, load: Callable[[int, int], Iterable[tuple[int, Any]]]) -> None:
        """`load(after, limit)` gives the (id, ref) of the letters to look out for, in order of id."""
        self.loaded_to = 0
        self.watched_to: float = math.inf  # The message of a later letter may have gone by before its turn came.
        self._load = load
        self._exhausted = False
        self._size = 0
        self._first: dict[bytes, int] = {}
        self._repeats: dict[bytes, deque[int]] = {}  # Identical messages are paired with their letters in order.

    @classmethod
    def over(cls, letters: QuerySet[Letter]) -> "Lookout":
        return cls(lambda after, limit: letters.filter(id__gt=after).order_by("id").values_list("id", "ref")[:limit])

    def match(self, page: Sequence[DeadMessage]) -> list[int | None]:
        """Each message's letter id, if it has one. No letter is matched twice."""
        ids = []
        for message in page:
            ref = message.ref
            while ref not in self._first and self._size < WINDOW and not self._exhausted:
                self._fill()
            letter_id = self._first.pop(ref, None)
            if letter_id is not None:
                self._size -= 1
                if repeats := self._repeats.get(ref):
                    self._first[ref] = repeats.popleft()
            elif not self._exhausted:
                self.watched_to = min(self.watched_to, self.loaded_to)
            ids.append(letter_id)
        return ids

    def satisfied(self) -> bool:
        if not self._size and not self._exhausted:
            self._fill()
        return not self._size

    def unseen(self) -> list[int]:
        """The letters that were looked out for, and not seen. Those past `loaded_to` had no turn."""
        self.satisfied()
        return sorted([*self._first.values(), *(each for repeats in self._repeats.values() for each in repeats)])

    def _fill(self) -> None:
        letters = list(self._load(self.loaded_to, LOAD))
        for letter_id, ref in letters:
            if self._first.setdefault(ref, letter_id) != letter_id:
                self._repeats.setdefault(ref, deque()).append(letter_id)
        self._size += len(letters)
        self._exhausted = len(letters) < LOAD
        if letters:
            self.loaded_to = letters[-1][0]
