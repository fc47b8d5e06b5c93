"""A DLQ that is a standard queue. A message is sent, and only then deleted, so it arrives at least once."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from collectors.contract import Batch, Bookmark, BrokerError, DeadMessage, Outcome, Parcel, QueueInfo, Result
from collectors.formats import celery
from collectors.sqs import messages
from collectors.sqs.aws import Aws, AwsRefusal, side_by_side
from collectors.sqs.receiving import Receiver


class SqsDeadLetters:
    exactly_once = False

    def __init__(self, aws: Aws, name: str, hide_for: float) -> None:
        self._aws = aws
        self._name = name
        self._hide_for = hide_for

    @contextmanager
    def visit(self) -> Iterator["SqsVisit"]:
        visit = SqsVisit(self._aws, self._name, self._hide_for)
        try:
            yield visit
        finally:
            visit.release()

    def after(self, bookmark: Bookmark) -> None:
        return None

    def pack(self, message: DeadMessage, target: QueueInfo) -> Parcel:
        if target.name.endswith(".fifo"):
            raise ValueError("A message from a standard queue cannot be sent to a FIFO queue.")
        try:
            return Parcel(
                message, target.key, celery.bare_body(message.body) or celery.for_resending(message.body).body
            )
        except ValueError:  # Not a Celery task.
            return Parcel(message, target.key, message.body)

    def recall(self, batch: Batch, size: int) -> list[Outcome]:
        return [Outcome(Result.UNKNOWN)] * size


class SqsVisit(Receiver):
    def __init__(self, aws: Aws, name: str, hide_for: float) -> None:
        super().__init__(aws, name, hide_for)
        self._target_urls: dict[bytes, str] = {}

    def send(self, batch: Batch, parcels: Sequence[Parcel]) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        calls: list[tuple[str, list[int]]] = []
        for target in {parcel.target for parcel in parcels}:
            indexes = [index for index, parcel in enumerate(parcels) if parcel.target == target]
            try:
                url = self._target_url(target)
            except BrokerError as error:
                outcomes.update(dict.fromkeys(indexes, _nothing_happened(error)))
                continue
            sizes = [messages.size(parcels[index].message, parcels[index].body) for index in indexes]
            calls += [(url, chunk) for chunk in messages.batches(indexes, sizes)]

        def send(call: tuple[str, list[int]]) -> None:
            entries = {index: messages.entry(parcels[index].message, parcels[index].body) for index in call[1]}
            outcomes.update(self._call("send_message_batch", call[0], entries, Result.SENT))

        side_by_side(send, calls)
        return [
            Outcome(Result.DONE)
            if outcomes[index].result is Result.SENT and message.handle is None
            else outcomes[index]
            for index, (message, _, _) in enumerate(parcels)
        ]

    def remove(self, batch: Batch, dead: Sequence[DeadMessage], /) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}

        def delete(indexes: list[int]) -> None:
            entries = {index: {"ReceiptHandle": self.handles[dead[index].handle]} for index in indexes}
            outcomes.update(self._call("delete_message_batch", self.url, entries, Result.DONE))

        side_by_side(delete, messages.batches(range(len(dead))))
        for index, message in enumerate(dead):
            if outcomes[index].result is Result.DONE:
                del self.handles[message.handle]
        return [outcomes[index] for index in range(len(dead))]

    def _target_url(self, target: bytes) -> str:
        if target not in self._target_urls:
            self._target_urls[target] = self._aws.call("sqs", "get_queue_url", QueueName=target.decode())["QueueUrl"]
        return self._target_urls[target]

    def _call(
        self, operation: str, url: str, entries: dict[int, dict[str, Any]], success: Result
    ) -> dict[int, Outcome]:
        """A batch call can succeed as a whole and fail for some entries, so each gets its own outcome."""
        numbered = [{"Id": str(index), **entry} for index, entry in entries.items()]
        try:
            # One attempt: a retry inside boto3 could make a duplicate that nobody counts.
            reply = self._aws.call("sqs", operation, attempts=1, QueueUrl=url, Entries=numbered)
        except AwsRefusal as refusal:
            return dict.fromkeys(entries, _nothing_happened(refusal))
        except BrokerError as error:
            return dict.fromkeys(entries, Outcome(Result.UNKNOWN, str(error)))
        outcomes = dict.fromkeys(entries, Outcome(Result.UNKNOWN, "SQS did not say what became of it."))
        outcomes.update((int(done["Id"]), Outcome(success)) for done in reply.get("Successful", []))
        for failed in reply.get("Failed", []):
            result = Result.REFUSED if failed["SenderFault"] else Result.AGAIN
            outcomes[int(failed["Id"])] = Outcome(result, f"{failed['Code']}: {failed.get('Message', '')}")
        return outcomes


def _nothing_happened(error: BrokerError) -> Outcome:
    return Outcome(Result.REFUSED if error.permanent else Result.AGAIN, str(error))
