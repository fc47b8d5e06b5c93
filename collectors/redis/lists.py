"""Reads the queues that are made of lists: plain ones and Celery's."""

import time
from collections.abc import Mapping
from typing import Any

from collectors.contract import Reading
from collectors.redis.discovery import Discovery
from collectors.redis.layout import ListQueue
from collectors.redis.link import Link
from collectors.redis.node import command, is_wrong_type, refusal
from collectors.redis.watches import LEFT, RIGHT, Processing, Waiting, look_at

KEYS_PER_PROBE = 200
PUSHED_RIGHT = "rpush"  # In the `private` of a list whose producers use RPUSH.


class Lists:
    """Gives what the lists alone can tell. For Celery's queues, that is the waiting messages."""

    def __init__(self, link: Link, discovery: Discovery, options: Mapping[str, Any], memory: Mapping[str, Any]) -> None:
        self.queues: dict[bytes, ListQueue] = {}
        self.waiting: dict[bytes, list[Waiting]] = {}  # By queue key, as is the next. Its own list comes first.
        self.processing: dict[bytes, list[Processing]] = {}
        self._link = link
        self._discovery = discovery
        self._sides = ((RIGHT, options["rpush"]), (LEFT, options["lpush"]))
        self._watches: dict[bytes, Waiting | Processing] = {}
        self._owners: dict[bytes, ListQueue] = {}  # For every key that may be a part of a queue.
        self._probes: list[tuple[bytes, list[bytes]]] = []
        self._probed_at: float | None = None
        self._recalled = {key.encode("latin-1"): value for key, value in memory.items()}

    def arrange(self, queues: list[ListQueue]) -> None:
        before = self._owners
        self.queues = {queue.info.key: queue for queue in queues}
        self._owners = {key: q for q in queues for key in (q.info.key, *q.processing_keys, *q.priority_keys)}
        in_use = self.queues.keys() | self._discovery.keys.keys() | self._watches.keys() | self._recalled.keys()
        kept = {key: watch for key, watch in self._watches.items() if _same_kind(before[key], self._owners.get(key))}
        self._watches = {key: kept.get(key) or self._watch(key) for key in self._owners if key in in_use}
        self._probed_at = None
        self._plan()

    def read(self) -> list[Reading]:
        self._recall()
        self._probe()
        look_at(self._link, self._watches.values())
        return [reading for queue in self.queues.values() if (reading := self._reading(queue))]

    def memory(self) -> dict[str, Any]:
        remembered = {
            key: watch.memory() if isinstance(watch, Waiting) else watch.first_seen
            for key, watch in self._watches.items()
        }
        return {key.decode("latin-1"): value for key, value in (remembered | self._recalled).items() if value}

    def _watch(self, key: bytes, empty_at: float | None = None) -> Waiting | Processing:
        queue = self._owners[key]
        if key in queue.processing_keys:
            return Processing(key)
        side = next((side for side, names in self._sides if names.match(queue.info.name)), None)
        return Waiting(key, unique=queue.prefix is not None, side=side, empty_at=empty_at)

    def _recall(self) -> None:
        plans = []
        for key, value in self._recalled.items():
            watch = self._watches.get(key)
            if isinstance(watch, Waiting) and isinstance(value, list):
                plans.append(watch.recall(value))
            elif isinstance(watch, Processing) and isinstance(value, dict):
                watch.first_seen = value
        self._link.run(plans)
        self._recalled = {}

    def _plan(self) -> None:
        self.waiting, self.processing = {key: [] for key in self.queues}, {}
        for key in self._owners:
            watch, owner = self._watches.get(key), self._owners[key].info.key
            if isinstance(watch, Waiting):
                self.waiting[owner].append(watch)
            elif watch:
                self.processing.setdefault(owner, []).append(watch)
        unused = [key for key in self._owners if key not in self._watches]
        size = 1 if self._link.is_cluster else KEYS_PER_PROBE
        chunks = [unused[start : start + size] for start in range(0, len(unused), size)]
        self._probes = [(command("EXISTS", *keys), keys) for keys in chunks]

    def _probe(self) -> None:
        """Most priority and processing lists never exist, so one EXISTS stands in for reading hundreds."""
        began = time.time()
        replies = self._link.pipeline([probe for probe, _ in self._probes])
        suspects = [key for (_, keys), reply in zip(self._probes, replies, strict=True) if reply != 0 for key in keys]
        for key, reply in zip(suspects, self._link.pipeline([command("EXISTS", key) for key in suspects]), strict=True):
            if reply != 0:
                self._watches[key] = self._watch(key, self._probed_at)
        if suspects:
            self._plan()
        self._probed_at = began

    def _reading(self, queue: ListQueue) -> Reading | None:
        info = queue.info
        own, *others = self.waiting[info.key]
        if own.error:
            if queue.prefix is None and is_wrong_type(own.error):
                return None
            return Reading(info, error=refusal(own.error))
        depth, by, after, arrived = own.length, own.by, own.after, own.arrived
        lower_bounds: tuple[str, ...] = ()
        for part in others:
            depth += part.length
            arrived = None if arrived is None or part.arrived is None else arrived + part.arrived
            if part.error and not is_wrong_type(part.error):
                lower_bounds = ("depth",)
            elif part.by is not None and by is None:
                by, after = part.by, part.after
            elif part.by is not None and by is not None:
                by, after = min(by, part.by), None if after is None or part.after is None else min(after, part.after)
        if queue.prefix is not None:
            return Reading(info, depth, None, None, by, after, lower_bounds, arrived=arrived)
        if depth:
            self._discovery.saw(info.key, "list")
        doubtful = not (info.is_dlq or info.dlq_key or own.was_stamped or info.key in self.processing)
        if doubtful or own.side == RIGHT:
            info = info._replace(doubtful=doubtful, private=PUSHED_RIGHT if own.side == RIGHT else "")
        held = [each for each in self.processing.get(info.key, ()) if not each.error]
        since = min((seen for each in held for seen in each.first_seen.values()), default=None)
        in_flight = sum(each.length for each in held) if held else None
        # A new worker's own list is counted only once discovery has come round to it.
        missed = ("in_flight",) if held and len(queue.processing_keys) > 1 and not self._discovery.is_current else ()
        return Reading(info, depth, in_flight, None, by, after, missed, in_flight_since=since, arrived=arrived)


def _same_kind(before: ListQueue, after: ListQueue | None) -> bool:
    return after is not None and (before.info.key, before.info.kind) == (after.info.key, after.info.kind)
