"""The publish time, which Celery's own messages lack."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from celery import Celery

HEADER = "queuewatch_published_at"


def stamp_tasks(app: Celery) -> None:
    # The before_task_publish signal cannot say which app is sending, so we wrap this app's sender instead.
    send_task = app.send_task

    @wraps(send_task)
    def send_stamped_task(*args: Any, **options: Any) -> Any:
        # No sooner, because making the sender fixes settings that the app may not have loaded at install time.
        if not isinstance(app.amqp.send_task_message, _StampingSender):
            app.amqp.send_task_message = _StampingSender(app.amqp.send_task_message)
        return send_task(*args, **options)

    app.send_task = send_stamped_task


class _StampingSender:
    def __init__(self, send: Callable[..., Any]) -> None:
        self._send = send

    def __call__(self, producer: Any, *args: Any, headers: dict[str, Any] | None = None, **options: Any) -> Any:
        now = time.time()
        if producer.connection.transport.driver_type == "amqp":
            options.setdefault("timestamp", int(now))  # RabbitMQ reports this property of a queue's first message.
        # Ours comes last, since a retry brings the stamp of the attempt before it.
        return self._send(producer, *args, headers={**(headers or {}), HEADER: now}, **options)
