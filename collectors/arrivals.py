"""Bounds the age of a queue's oldest message from the outside, by counting what arrives between looks."""

from collections import deque
from typing import Any

# Looks are merged while they span less than this share of the oldest message's age, which bounds the memory.
PRECISION = 0.02
REMEMBERED_SPANS = 12


class Arrivals:
    """Numbers messages as they arrive. In a first-in, first-out queue, the length then says which is the oldest."""

    __slots__ = ("_departed", "_looked_at", "_spans", "_total")

    def __init__(self, empty_at: float | None = None) -> None:
        self._total = 0
        self._departed = 0
        self._looked_at = empty_at
        # (n, by, after): the messages up to number n that no earlier span covers arrived between `after` and `by`.
        self._spans: deque[tuple[int, float, float | None]] = deque()

    @classmethod
    def recalled(cls, memory: list[Any]) -> "Arrivals":
        arrivals = cls()
        arrivals._total, arrivals._departed, arrivals._looked_at, spans = memory
        arrivals._spans.extend(map(tuple, spans))
        return arrivals

    def memory(self) -> list[Any]:
        """With the spans merged to a few, which only widens their bounds. The oldest is kept as it is."""
        first, *rest = self._spans
        size = len(rest) // REMEMBERED_SPANS + 1
        merged = [[*rest[at : at + size][-1][:2], rest[at][2]] for at in range(0, len(rest), size)]
        return [self._total, self._departed, self._looked_at, [list(first), *merged]]

    def look(self, length: int, arrived: int | None, began: float, ended: float) -> tuple[float | None, float | None]:
        """Record a look made between two times, and give (by, after) for the oldest message.

        `arrived` is how many of those now waiting came since the last look, or None if that cannot be told.
        """
        spans, after = self._spans, self._looked_at
        self._looked_at = began
        if arrived is None:
            spans.clear()
            self._total, self._departed, arrived, after = 0, 0, length, None
        self._total += arrived
        departed = self._total - length
        while spans and spans[0][0] <= departed:
            spans.popleft()
        if arrived:
            start = spans[-1][2] if len(spans) > 1 else None
            if start is not None and ended - start < (ended - spans[0][1]) * PRECISION:
                after = spans.pop()[2]
            spans.append((self._total, ended, after))
        if not spans:
            self._departed = departed
            return None, None
        if departed < self._departed:  # Messages were put back at the consuming end, and may be of any age.
            spans[0] = (*spans[0][:2], None)
        self._departed = departed
        return spans[0][1:]
