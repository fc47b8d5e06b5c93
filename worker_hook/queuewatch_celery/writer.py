"""Gets a letter to the broker, and keeps every fault in doing so away from the worker."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from .brokers.base import Broker
from .letter import Failure
from .unwritten import Unwritten

logger = logging.getLogger(__package__)
_unwritten = Unwritten()  # For the process, as each new connection brings a new writer.


class Writer:
    """Has a connection of its own: the worker's has no timeouts, and belongs to one thread."""

    def __init__(self, kind: type[Broker], worker_connection: Any, declared: Mapping[str, Any]) -> None:
        self.routes_rejects: dict[str, bool | None] = {}  # By queue. See Broker.routes_rejects.
        self._declared = declared
        self._kind = kind
        options = kind.with_timeouts(worker_connection.transport_options)
        self._template = worker_connection.clone(transport_options=options)
        self._connection: Any = None
        self._broker: Broker | None = None
        self._lock = threading.RLock()

    def track(self, queue: str, message: Any) -> None:
        try:
            original = self._kind.remember(queue, message)
            if original is not None:
                message.queuewatch_delivery = Delivery(self, queue, original)
            if not self.routes_rejects.get(queue):
                arguments = getattr(self._declared.get(queue), "queue_arguments", None) or {}
                self.routes_rejects[queue] = self._kind.routes_rejects(queue, arguments, message)
        except Exception:
            logger.exception("Could not read a message from %s. It will get no dead letter if it fails.", queue)

    def write(self, delivery: Delivery, failure: Failure, unless_retried: bool) -> bool:
        with self._lock:
            # The second try starts afresh, which gets past a stale socket, a failover or a deleted DLQ.
            with suppress(Exception):
                return self._try(delivery, failure, unless_retried)
            return self._try(delivery, failure, unless_retried)

    def close(self) -> None:
        """A later letter connects again, as tasks can still fail while the worker shuts down."""
        with self._lock:
            connection, self._connection, self._broker = self._connection, None, None
            if connection is not None:
                with suppress(Exception):
                    connection.release()

    def _try(self, delivery: Delivery, failure: Failure, unless_retried: bool) -> bool:
        try:
            if self._broker is None:
                self._connection = self._template.clone()
                self._broker = self._kind(self._connection.channel())
            if unless_retried and self._broker.will_retry(delivery.queue, delivery.original):
                return False
            self._broker.write(delivery.queue, delivery.original, failure)
        except Exception:
            self.close()
            raise
        return True


@dataclass(frozen=True)
class Delivery:
    writer: Writer
    queue: str
    original: Any


def capture(
    message: Any,
    failure: Failure,
    *,
    unless_retried: bool = False,
    task_rejected: bool = False,
    acknowledged: bool = False,
) -> None:
    """Write the message's letter. Call this before the message is acknowledged or rejected. It never raises."""
    delivery = getattr(message, "queuewatch_delivery", None)
    if delivery is None:
        return
    is_routed = task_rejected and delivery.writer.routes_rejects.get(delivery.queue)
    if is_routed:  # It may be on its way to a delay queue, and not dead at all.
        return
    try:
        written = delivery.writer.write(delivery, failure, unless_retried)
    except Exception:
        # A message that is not acknowledged yet may be delivered again, or dead-lettered by the broker.
        again = partial(delivery.writer.write, delivery, failure, unless_retried)
        is_kept = acknowledged and _unwritten.keep(_task_id(message), again)
        logger.exception(
            "Could not write the dead letter of task %s from %s.%s",
            *(_task_id(message), delivery.queue, " It will be tried again." if is_kept else ""),
        )
        return
    if written and is_routed is not None:
        # SQS and RabbitMQ may dead-letter a rejected message themselves, which would make a second letter.
        message.reject = lambda requeue=False: message.ack()


def _task_id(message: Any) -> Any:
    return message.properties.get("correlation_id")
