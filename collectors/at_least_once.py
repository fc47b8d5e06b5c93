"""What is common to the DLQs that can only be read by receiving from them."""

from collections.abc import Collection, Iterable, Sequence

from collectors.contract import Batch, Bookmark, Outcome, Parcel, QueueInfo, Result


class AtLeastOnce:
    """A message is sent, and only then removed. The broker keeps no record of a batch, and no place in the DLQ."""

    def is_exactly_once(self, targets: Collection[QueueInfo]) -> bool:
        return False

    def after(self, bookmark: Bookmark) -> None:
        return None

    def recall(self, batch: Batch, size: int) -> list[Outcome]:
        return [Outcome(Result.UNKNOWN)] * size


def with_copies_done(parcels: Sequence[Parcel], outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Once our own copy of a message is sent, there is nothing to remove."""
    return [
        Outcome(Result.DONE) if outcome.result is Result.SENT and parcel.message.handle is None else outcome
        for parcel, outcome in zip(parcels, outcomes, strict=True)
    ]
