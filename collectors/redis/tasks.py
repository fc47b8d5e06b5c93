"""Completes the readings of Celery's queues with what their workers hold and say."""

import json
import time
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from collectors.contract import QueueInfo, Reading
from collectors.redis.celery import DEFAULT_SEPARATOR, DEFAULT_STEPS, App
from collectors.redis.discovery import FORGET_AFTER_DAYS, today
from collectors.redis.link import Link
from collectors.redis.lists import Lists
from collectors.redis.reserved import Reserved
from collectors.redis.workers import Census, Workers

# A worker with remote control off never answers. So "no consumer" also takes this long with no task leaving.
QUIET_SECONDS = 60


class Tasks:
    def __init__(
        self, link: Link, side_link: Link, lists: Lists, options: Mapping[str, Any], memory: Mapping[str, Any]
    ) -> None:
        self.reserved: dict[bytes, Reserved] = {}  # By key prefix, as are the next two.
        self.workers: dict[bytes, Workers] = {}
        self.censuses: dict[bytes, Census | None] = {}
        self._link = link
        self._side_link = side_link
        self._lists = lists
        self._options = options
        self._apps: dict[bytes, App] = {}
        # By key prefix. A task put on a step that only another app's workers poll would never be fetched.
        self._steps_seen = defaultdict[bytes, set[int]](set)
        self._steps_seen.update((key.encode("latin-1"), set(steps)) for key, steps in memory.get("steps", {}).items())
        self._infos: dict[tuple[QueueInfo, int], QueueInfo] = {}
        # Bindings outlive their workers, so a queue that has been idle and unserved for long is taken to be gone.
        self._active_on: dict[bytes, int] = {key.encode("latin-1"): day for key, day in memory.get("days", {}).items()}

    def arrange(self, apps: Mapping[bytes, App]) -> None:
        queues = [queue for queue in self._lists.queues.values() if queue.prefix is not None]
        self._apps = {q.prefix: apps.get(q.prefix) or App(DEFAULT_SEPARATOR) for q in queues if q.prefix is not None}
        self.reserved = {prefix: self.reserved.get(prefix) or Reserved(prefix) for prefix in self._apps}
        if self._options["ask_workers"] and not self._options["read_only"]:
            self.workers = {
                prefix: self.workers.get(prefix) or Workers(self._side_link, prefix) for prefix in self._apps
            }
        self._active_on = {queue.info.key: self._active_on.get(queue.info.key, today()) for queue in queues}
        self._infos = {}

    def ask_workers(self) -> None:
        for prefix, workers in self.workers.items():
            workers.ask(self._apps[prefix])

    def complete(self, readings: list[Reading], interval: float) -> list[Reading]:
        now = time.time()
        self.censuses = {prefix: workers.census(interval) for prefix, workers in self.workers.items()}
        for prefix, app in self._apps.items():
            self.reserved[prefix].read(self._link, app, now)
        self.ask_workers()
        completed = []
        day = today()
        for reading in readings:
            if reading.queue.kind == "celery" and not reading.error:
                reading = self._complete(reading, now)
                if reading.depth or reading.in_flight or reading.scheduled or reading.consumers or reading.queue.is_dlq:
                    self._active_on[reading.queue.key] = day
                elif day - self._active_on[reading.queue.key] > FORGET_AFTER_DAYS and not reading.queue.dlq_key:
                    continue
            completed.append(reading)
        return completed

    def memory(self) -> dict[str, Any]:
        days = {key.decode("latin-1"): day for key, day in self._active_on.items()}
        steps = {prefix.decode("latin-1"): sorted(seen) for prefix, seen in self._steps_seen.items()}
        return {"steps": steps, "days": days}

    def _complete(self, reading: Reading, now: float) -> Reading:
        info, depth, _, _, by, after, lower_bounds, _, _, arrived, *_ = reading
        queue, lists = self._lists.queues[info.key], self._lists.waiting[info.key]
        prefix = queue.prefix or b""
        name, reserved, census = info.key[len(prefix) :], self.reserved[prefix], self.censuses.get(prefix)
        for part in lists[1:]:
            if part.length:
                self._steps_seen[prefix].add(queue.priority_keys[part.key])
        info = self._with_steps(info, prefix)
        if not reserved.known:
            return reading._replace(queue=info)
        due, scheduled = reserved.due.get(name, ()), reserved.scheduled.get(name, 0)
        times = [task.since for task in due]
        in_flight = len(due)
        if census and name in census.running:
            # A task that was acknowledged early, as is the default, is in no key. Any other is counted already.
            held = {task.id for task in due}
            running = [task for task in census.running[name] if task.acknowledged and task.id not in held]
            in_flight += len(running)
            times += [task.sighting.since for task in running if task.sighting.since]
        consumers = len(census.consumers.get(name, ())) if census else None
        whole = bool(census and census.complete)
        if consumers == 0:
            last_taken_at = max(*times, *(part.consumed_at for part in lists), 0)
            consumers = 0 if whole and now - last_taken_at >= QUIET_SECONDS else None
            whole = consumers == 0 and not due  # Whoever fetched those may be running more.
        if reserved.capped:
            lower_bounds += ("in_flight", "scheduled")
        elif not whole and not info.is_dlq:
            lower_bounds += ("in_flight",)
        if consumers and not whole:
            lower_bounds += ("consumers",)
        return Reading(
            info, depth, in_flight, scheduled, by, after, lower_bounds, consumers, min(times, default=None), arrived
        )

    def _with_steps(self, info: QueueInfo, prefix: bytes) -> QueueInfo:
        """Note the separator and steps, from which a redrive picks the list for a task's priority."""
        key = (info, len(seen := self._steps_seen[prefix]))
        if key not in self._infos:
            # Workers poll only their own steps. Celery's defaults are among those of nearly every set-up.
            steps = self._options["celery_priority_steps"] or sorted({*DEFAULT_STEPS, *seen})
            self._infos[key] = info._replace(
                private=json.dumps([self._apps[prefix].separator.decode("latin-1"), steps])
            )
        return self._infos[key]


@lru_cache(maxsize=1000)
def priority_list(queue: QueueInfo, priority: int) -> bytes:
    separator, steps = json.loads(queue.private) if queue.private else ("", ())
    step = max((step for step in steps if step <= priority), default=0)
    return queue.key + f"{separator}{step}".encode("latin-1") if step else queue.key
