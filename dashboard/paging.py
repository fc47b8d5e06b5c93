from typing import NamedTuple

from django.http import QueryDict

PAGE_SIZE = 50


class Page(NamedTuple):
    """The part of a list that `?page=` asks for, or the nearest that exists."""

    number: int
    total: int

    @classmethod
    def of(cls, query: QueryDict, total: int) -> "Page":
        return cls(max(1, min(whole_number(query.get("page")) or 1, -(-total // PAGE_SIZE))), total)

    @property
    def start(self) -> int:
        return (self.number - 1) * PAGE_SIZE

    @property
    def end(self) -> int:
        return min(self.start + PAGE_SIZE, self.total)


def whole_number(text: object) -> int | None:
    """An id or a page number from a request. None for anything else."""
    return int(text) if isinstance(text, str) and text.isdecimal() and len(text) < 18 else None
