"""Reads the queues that are made of lists: plain ones and Celery's."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from redis.exceptions import ResponseError

from collectors.contract import Reading
from collectors.redis.arrivals import Arrivals
from collectors.redis.celery import App, Reserved
from collectors.redis.discovery import Discovery
from collectors.redis.layout import ListQueue
from collectors.redis.link import Link, command, is_wrong_type, refusal

MAX_ARRIVALS = 50_000  # Between two samples. Searching this deep takes Redis about 3 ms.
REPEAT_WINDOW = 64  # How many of the newest entries are checked for a repeat of the one that we count from.
KEYS_PER_PROBE = 200


class Watch:
    """One list. Arrivals are counted by how far its newest entry at the last look has since moved."""

    __slots__ = ("_arrivals", "_head", "_look", "_unique", "after", "by", "error", "key", "length")

    def __init__(self, key: bytes, *, unique: bool, empty_at: float | None = None) -> None:
        self.key = key
        self.length = 0
        self.by: float | None = None
        self.after: float | None = None
        self.error: ResponseError | None = None
        self._unique = unique  # Celery's entries always differ. Anyone else's may repeat.
        self._head: bytes | None = None
        self._arrivals = Arrivals(empty_at)
        self._look = (command("LLEN", key), command("LINDEX", key, 0))

    def commands(self) -> Sequence[bytes]:
        if self._head is None:
            return self._look
        moved = command(b"LPOS", self.key, self._head, b"MAXLEN", MAX_ARRIVALS)
        if self._unique:
            return (*self._look, moved)
        return (*self._look, moved, command(b"LPOS", self.key, self._head, b"RANK", 2, b"MAXLEN", REPEAT_WINDOW))

    def update(self, replies: Iterator[Any], began: float, ended: float) -> None:
        length, head = next(replies), next(replies)
        arrived = length
        if self._head is not None:
            arrived = next(replies)
            repeat = None if self._unique else next(replies)
            if repeat is not None:
                arrived = None
            elif arrived is None and isinstance(length, int) and length <= MAX_ARRIVALS:
                arrived = length  # It was consumed, so all that waits came after it.
        if not isinstance(length, int):
            self.error, self.length, self.by, self._head, self._arrivals = length, 0, None, None, Arrivals()
            return
        self.error, self.length = None, length
        if isinstance(head, ResponseError):  # We may count entries but not see them.
            head, arrived = None, None
        self._head = head
        self.by, self.after = self._arrivals.look(length, arrived if isinstance(arrived, int) else None, began, ended)


class Lists:
    def __init__(self, link: Link, discovery: Discovery) -> None:
        self._link = link
        self._discovery = discovery
        self._queues: list[ListQueue] = []
        self._apps: Mapping[bytes, App] = {}
        self._watches: dict[bytes, Watch] = {}
        self._reserved: dict[bytes, Reserved] = {}
        self._parts: dict[bytes, list[Watch]] = {}  # The priority lists in use, by queue key.
        self._probes: list[tuple[bytes, list[bytes]]] = []
        self._unique: dict[bytes, bool] = {}  # For every key that may be a part of a queue.
        self._probed_at: float | None = None

    def arrange(self, queues: list[ListQueue], apps: Mapping[bytes, App]) -> None:
        self._queues = queues
        self._apps = {q.prefix: apps.get(q.prefix) or App(b"") for q in queues if q.prefix is not None}
        self._reserved = {prefix: self._reserved.get(prefix) or Reserved(prefix) for prefix in self._apps}
        self._unique = {
            key: queue.prefix is not None
            for queue in queues
            for key in (queue.info.key, queue.processing_key, *queue.priority_keys)
            if key is not None
        }
        in_use = {queue.info.key for queue in queues} | self._discovery.keys.keys() | self._watches.keys()
        self._watches = {
            key: self._watches.get(key) or Watch(key, unique=unique)
            for key, unique in self._unique.items()
            if key in in_use
        }
        self._probed_at = None
        self._plan()

    def read(self) -> list[Reading]:
        self._probe()
        watches = self._watches.values()
        began = time.time()
        replies = iter(self._link.snapshots([watch.commands() for watch in watches]))
        ended = time.time()
        for watch in watches:
            watch.update(replies, began, ended)
        for prefix, app in self._apps.items():
            self._reserved[prefix].read(self._link, app, ended)
        return [reading for queue in self._queues if (reading := self._reading(queue))]

    def _plan(self) -> None:
        self._parts = {
            queue.info.key: parts
            for queue in self._queues
            if (parts := [self._watches[key] for key in queue.priority_keys if key in self._watches])
        }
        unused = [key for key in self._unique if key not in self._watches]
        chunks = [unused[start : start + KEYS_PER_PROBE] for start in range(0, len(unused), KEYS_PER_PROBE)]
        self._probes = [(command("EXISTS", *keys), keys) for keys in chunks]

    def _probe(self) -> None:
        """Most priority and processing lists never exist, so one EXISTS stands in for reading hundreds."""
        began = time.time()
        replies = self._link.pipeline([probe for probe, _ in self._probes])
        suspects = [key for (_, keys), reply in zip(self._probes, replies, strict=True) if reply != 0 for key in keys]
        for key, reply in zip(suspects, self._link.pipeline([command("EXISTS", key) for key in suspects]), strict=True):
            if reply != 0:
                self._watches[key] = Watch(key, unique=self._unique[key], empty_at=self._probed_at)
        if suspects:
            self._plan()
        self._probed_at = began

    def _reading(self, queue: ListQueue) -> Reading | None:
        info, _, processing_key, prefix = queue
        watch = self._watches[info.key]
        if watch.error:
            if prefix is None and is_wrong_type(watch.error):
                return None
            return Reading(info, error=refusal(watch.error))
        depth, by, after = watch.length, watch.by, watch.after
        lower_bounds: tuple[str, ...] = ()
        for part in self._parts.get(info.key, ()):
            depth += part.length
            if part.error and not is_wrong_type(part.error):
                lower_bounds = ("depth",)
            elif part.by is not None and by is None:
                by, after = part.by, part.after
            elif part.by is not None and by is not None:
                by, after = min(by, part.by), None if after is None or part.after is None else min(after, part.after)
        if prefix is None:
            if depth:
                self._discovery.saw(info.key, "list")
            processing = self._watches.get(processing_key or b"")
            in_flight = processing.length if processing and not processing.error else None
            return Reading(info, depth, in_flight, None, by, after)
        reserved = self._reserved[prefix]
        if not reserved.known:
            return Reading(info, depth, None, None, by, after, lower_bounds)
        # A running task that was acknowledged early, as is the default, is in no key.
        if not info.is_dlq:
            lower_bounds += ("in_flight", "scheduled") if reserved.capped else ("in_flight",)
        in_flight, scheduled = reserved.due.get(info.key, 0), reserved.scheduled.get(info.key, 0)
        return Reading(info, depth, in_flight, scheduled, by, after, lower_bounds)
