from __future__ import annotations

from copy import deepcopy
from typing import Any

from amqp import Message, NotFound  # type: ignore[import-untyped]

from ..letter import HEADER, Failure, make_letter
from .base import TIMEOUT_SECONDS, Broker

PERSISTENT = 2
# The first two would have RabbitMQ send copies to other queues. The rest count deliveries from the queue it has left.
STALE_HEADERS = ("CC", "BCC", "x-delivery-count", "x-acquired-count")


class Amqp(Broker):
    def __init__(self, channel: Any) -> None:
        super().__init__(channel)
        self._existing: set[str] = set()

    @staticmethod
    def with_timeouts(options: dict[str, Any]) -> dict[str, Any]:
        timeouts = dict.fromkeys(("connect_timeout", "read_timeout", "write_timeout"), TIMEOUT_SECONDS)
        # Nothing would send the heartbeats of a connection that is idle between failures.
        return {**options, **timeouts, "confirm_publish": True, "heartbeat": 0}

    @staticmethod
    def remember(queue: str, message: Any) -> tuple[Any, dict[str, Any]] | None:
        if queue.startswith("bcast."):
            return None  # A broadcast's queue is gone with its worker.
        return message.body, deepcopy(message.properties)

    @staticmethod
    def routes_rejects(queue: str, arguments: dict[str, Any], message: Any) -> bool | None:
        """AMQP does not tell of an exchange that a policy sets, but a message that has been through it does."""
        deaths = (message.properties.get("application_headers") or {}).get("x-death")
        came_back = isinstance(deaths, list) and any(
            isinstance(each, dict) and each.get("queue") == queue for each in deaths
        )
        return True if came_back or "x-dead-letter-exchange" in arguments else None

    def write(self, queue: str, original: tuple[Any, dict[str, Any]], failure: Failure) -> None:
        body, properties = original
        headers = {
            name: value
            for name, value in (properties.get("application_headers") or {}).items()
            if name not in STALE_HEADERS
        }
        headers[HEADER] = make_letter({"properties": properties}, queue, failure)["headers"][HEADER]
        # With its expiration the letter would vanish from the DLQ, and RabbitMQ refuses another user's id.
        changes = {"application_headers": headers, "delivery_mode": PERSISTENT, "expiration": None, "user_id": None}
        dlq = f"{queue}.dlq"
        if dlq not in self._existing:
            try:  # One that was made by hand may have any type and arguments.
                self.channel.queue_declare(dlq, passive=True)
            except NotFound:
                self.channel.queue_declare(dlq, durable=True, auto_delete=False)
            self._existing.add(dlq)
        self.channel.basic_publish(
            Message(body, **{**properties, **changes}), routing_key=dlq, mandatory=True, timeout=TIMEOUT_SECONDS
        )
