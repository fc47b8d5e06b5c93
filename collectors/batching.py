"""Parts messages into as few calls as a broker's limits allow. Pure."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def batched(sized: Iterable[tuple[T, int]], max_bytes: int, max_items: int | None = None) -> Iterator[list[T]]:
    """From (item, size) pairs, in their order. An item that is larger than the limit goes alone."""
    batch: list[T] = []
    total = 0
    for item, size in sized:
        if batch and (len(batch) == max_items or total + size > max_bytes):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size
    if batch:
        yield batch
