from __future__ import annotations

from typing import Any

from ..letter import Failure, make_letter
from .base import TIMEOUT_SECONDS, Broker, dumps, loads


class Redis(Broker):
    @staticmethod
    def with_timeouts(options: dict[str, Any]) -> dict[str, Any]:
        timeouts = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
        return {**options, **timeouts, "retry_on_timeout": False}

    @staticmethod
    def remember(queue: str, message: Any) -> tuple[Any, str] | None:
        if queue in message.channel.active_fanout_queues:
            return None  # A broadcast comes by pub/sub, so there is no list to send it back to.
        # Only _raw still has the body compressed. The body is immutable and may be large, so it is not copied.
        return message._raw.get("body"), dumps({**message._raw, "body": None})

    def write(self, queue: str, original: tuple[Any, str], failure: Failure) -> None:
        body, rest = original
        envelope = {**loads(rest), "body": body}
        # kombu adds these when it puts an unacknowledged message back.
        (envelope.get("headers") or {}).pop("redelivered", None)
        envelope["properties"]["delivery_info"].pop("redelivered", None)
        with self.channel.conn_or_acquire() as client:  # This client adds global_keyprefix.
            client.lpush(f"{queue}.dlq", dumps(make_letter(envelope, queue, failure)))
