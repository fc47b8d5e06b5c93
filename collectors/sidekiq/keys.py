"""Sidekiq's key names. With redis-namespace, each follows a prefix such as `shop:`."""

from collectors.contract import QueueInfo

KIND = "sidekiq"
LISTS = b"queue:"
QUEUES = b"queues"
DEAD = b"dead"
SETS = (QUEUES, b"processes")
SORTED_SETS = (b"schedule", b"retry", DEAD)


def of_queue(prefix: bytes, name: bytes) -> bytes:
    return prefix + LISTS + name


def prefix_of(queue: QueueInfo) -> bytes:
    return queue.private.encode("latin-1")


def name_of(queue: QueueInfo) -> bytes:
    return queue.key.removeprefix(of_queue(prefix_of(queue), b""))
