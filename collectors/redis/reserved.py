"""The tasks that Celery workers have fetched and not acknowledged, which one hash holds for all of an app's queues."""

from typing import NamedTuple

import orjson

from collectors.formats import celery
from collectors.formats.description import line
from collectors.redis.celery import App
from collectors.redis.link import Link
from collectors.redis.node import command

MAX_RESERVED = 50_000  # Listing this many takes Redis about 10 ms. Past it, the counts are lower bounds.
TAGS_PER_FETCH = 200


class Task(NamedTuple):
    tag: bytes
    id: str
    queue: bytes
    eta: float
    since: float  # When it was fetched, or fell due if that was later.


class Reserved:
    """Fetches each task only once."""

    def __init__(self, prefix: bytes) -> None:
        self.key = prefix + b"unacked"
        self.known = False
        self.capped = False
        self._tasks: dict[bytes, Task] = {}
        self.due: dict[bytes, list[Task]] = {}  # By queue name, as is the next.
        self.scheduled: dict[bytes, int] = {}

    def read(self, link: Link, app: App, now: float) -> None:
        index = self.key + b"_index"
        [tags] = link.pipeline([command("ZRANGE", index, 0, MAX_RESERVED - 1)])
        self.known = isinstance(tags, list)
        if not self.known:
            return
        self.capped = len(tags) == MAX_RESERVED
        self._tasks = {tag: self._tasks[tag] for tag in tags if tag in self._tasks}
        new = [tag for tag in tags if tag not in self._tasks]
        for start in range(0, len(new), TAGS_PER_FETCH):
            chunk = new[start : start + TAGS_PER_FETCH]
            entries, times = link.pipeline([command("HMGET", self.key, *chunk), command("ZMSCORE", index, *chunk)])
            if not (isinstance(entries, list) and isinstance(times, list)):
                self.known = False
                return
            for tag, entry, fetched_at in zip(chunk, entries, times, strict=True):
                if entry and fetched_at:
                    self._tasks[tag] = _task(tag, entry, float(fetched_at), app)
        self.due, self.scheduled = {}, {}
        for task in self._tasks.values():
            if task.eta > now:
                self.scheduled[task.queue] = self.scheduled.get(task.queue, 0) + 1
            else:
                self.due.setdefault(task.queue, []).append(task)


def _task(tag: bytes, entry: bytes, fetched_at: float, app: App) -> Task:
    try:
        envelope, exchange, routing_key = orjson.loads(entry)
        queue, eta = app.queue_of((exchange or "").encode(), (routing_key or "").encode()), celery.eta(envelope)
        return Task(tag, line(envelope["headers"].get("id")), queue, eta, max(eta, fetched_at))
    except (ValueError, TypeError, KeyError, AttributeError):  # Not kombu's, so in no queue.
        return Task(tag, "", b"", 0, fetched_at)
