"""An SQS message as we store it, and as it is sent again."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from collectors.contract import DeadMessage
from collectors.formats import celery

# A batch's limits. The size is the one that every region and emulator accepts; a larger message goes alone.
BATCH_ENTRIES = 10
BATCH_BYTES = 256 * 1024

T = TypeVar("T")


def dead_message(received: Mapping[str, Any], dlq_arn: str) -> DeadMessage:
    system, body = received.get("Attributes", {}), received["Body"].encode()
    own = {
        name: {"DataType": value["DataType"], "BinaryValue": base64.b64encode(value["BinaryValue"]).decode()}
        if value["DataType"].startswith("Binary")
        else {"DataType": value["DataType"], "StringValue": value["StringValue"]}
        for name, value in received.get("MessageAttributes", {}).items()
    }
    # A queue in another account or region keeps its whole ARN, so that it cannot pass for a namesake here.
    origin = system.get("DeadLetterQueueSourceArn", "").removeprefix(dlq_arn.rpartition(":")[0] + ":")
    return DeadMessage(
        ref=received["MessageId"].encode(),
        body=body,
        attributes={"MessageId": received["MessageId"], "MessageAttributes": own, "Attributes": system},
        origin=origin.encode() or celery.origin(body),
        sent_at=int(system["SentTimestamp"]) / 1000 if "SentTimestamp" in system else None,
        handle=received["MessageId"],
    )


def entry(message: DeadMessage, body: bytes) -> dict[str, Any]:
    """A SendMessageBatch entry. It adds nothing: a message may already have all ten attributes."""
    stored = message.attributes or {}
    system = stored.get("Attributes", {})
    built: dict[str, Any] = {"MessageBody": body.decode()}
    if own := stored.get("MessageAttributes"):
        built["MessageAttributes"] = {
            name: {**value, "BinaryValue": base64.b64decode(value["BinaryValue"])} if "BinaryValue" in value else value
            for name, value in own.items()
        }
    if trace := system.get("AWSTraceHeader"):
        built["MessageSystemAttributes"] = {"AWSTraceHeader": {"DataType": "String", "StringValue": trace}}
    if group := system.get("MessageGroupId"):
        built["MessageGroupId"] = group
    return built


def size(message: DeadMessage, body: bytes) -> int:
    """At least what SQS counts: the body, and each attribute's name, type and value."""
    own = (message.attributes or {}).get("MessageAttributes", {})
    return len(body) + sum(len("".join((name, *value.values())).encode()) for name, value in own.items())


def batches(items: Sequence[T], sizes: Sequence[int] | None = None) -> Iterator[list[T]]:
    batch: list[T] = []
    total = 0
    for item, item_size in zip(items, sizes or [0] * len(items), strict=True):
        if batch and (len(batch) == BATCH_ENTRIES or total + item_size > BATCH_BYTES):
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += item_size
    if batch:
        yield batch
