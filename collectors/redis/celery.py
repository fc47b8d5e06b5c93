"""Celery's keys in Redis: the bindings that name its queues, and the tasks that workers have reserved."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import orjson

from collectors.formats import celery
from collectors.redis.link import Link, command

BINDING_MARK = b"_kombu.binding."
DEFAULT_SEPARATOR = b"\x06\x16"
MAX_RESERVED = 50_000  # Listing this many takes Redis about 10 ms. Past it, the counts are lower bounds.
TAGS_PER_FETCH = 200

# A direct binding is "name SEP SEP name", which gives the separator away.
_DIRECT_BINDING = re.compile(rb"(.+)(\W{1,4})\2\1", re.DOTALL)


@dataclass
class App:
    """The Celery queues under one `global_keyprefix`."""

    separator: bytes
    queues: set[bytes] = field(default_factory=set)
    routes: dict[tuple[bytes, bytes], bytes] = field(default_factory=dict)  # (exchange, routing key) → queue


def apps(bindings: Mapping[bytes, frozenset[bytes]]) -> dict[bytes, App]:
    """Each key prefix that has bindings, with its queues."""
    members: dict[bytes, list[tuple[bytes, bytes]]] = {}
    for key, bound in bindings.items():
        prefix, _, exchange = key.partition(BINDING_MARK)
        if not exchange.endswith((b".pidbox", b"celeryev")):
            members.setdefault(prefix, []).extend((exchange, member) for member in bound)
    found = {}
    for prefix, pairs in members.items():
        app = found[prefix] = App(_separator([member for _, member in pairs]))
        for exchange, member in pairs:
            if len(parts := _split(member, app.separator)) == 3:
                app.queues.add(parts[2])
                app.routes[exchange, parts[0]] = parts[2]
    return found


def _separator(members: list[bytes]) -> bytes:
    if any(DEFAULT_SEPARATOR in member for member in members):
        return DEFAULT_SEPARATOR
    return next((match[2] for member in members if (match := _DIRECT_BINDING.fullmatch(member))), b":")


def _split(member: bytes, separator: bytes) -> list[bytes]:
    name = member[: (len(member) - 2 * len(separator)) // 2]
    if member == name + separator * 2 + name:  # The name itself may hold the separator.
        return [name, b"", name]
    return member.split(separator, 2)


class Reserved:
    """Counts the tasks in one prefix's `unacked` hash by queue, fetching each task only once."""

    def __init__(self, prefix: bytes) -> None:
        self._prefix = prefix
        self._tasks: dict[bytes, tuple[bytes, bytes, float]] = {}  # tag → exchange, routing key, ETA
        self.due: Counter[bytes] = Counter()
        self.scheduled: Counter[bytes] = Counter()
        self.known = False
        self.capped = False

    def read(self, link: Link, app: App, now: float) -> None:
        [tags] = link.pipeline([command("ZRANGE", self._prefix + b"unacked_index", 0, MAX_RESERVED - 1)])
        self.known = isinstance(tags, list)
        if not self.known:
            return
        self.capped = len(tags) == MAX_RESERVED
        self._tasks = {tag: self._tasks[tag] for tag in tags if tag in self._tasks}
        new = [tag for tag in tags if tag not in self._tasks]
        for start in range(0, len(new), TAGS_PER_FETCH):
            chunk = new[start : start + TAGS_PER_FETCH]
            [entries] = link.pipeline([command("HMGET", self._prefix + b"unacked", *chunk)])
            if not isinstance(entries, list):
                self.known = False
                return
            self._tasks.update((tag, _route(entry)) for tag, entry in zip(chunk, entries, strict=True) if entry)
        self.due, self.scheduled = Counter(), Counter()
        for exchange, routing_key, eta in self._tasks.values():
            queue = app.routes.get((exchange, routing_key), routing_key)
            (self.scheduled if eta > now else self.due)[self._prefix + queue] += 1


def _route(entry: bytes) -> tuple[bytes, bytes, float]:
    try:
        envelope, exchange, routing_key = orjson.loads(entry)
        return (exchange or "").encode(), (routing_key or "").encode(), celery.eta(envelope)
    except (ValueError, TypeError, KeyError, AttributeError):  # Not kombu's, so in no queue.
        return b"", b"", 0
