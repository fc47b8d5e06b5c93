"""Finds the keys that may be queues, a little at a time."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from collectors.redis.celery import BINDING_MARK
from collectors.redis.link import Link
from collectors.redis.node import Node, checked, command

KEYS_PER_SCAN = 1000  # About a millisecond of Redis's time.
FIRST_PASS_STEP_SECONDS = 1.0
FIRST_PASS_SHARE = 0.2  # Of the clock, after a burst that is enough for most databases.
BURST_SECONDS = 0.05
# After the first pass, discovery earns this share of the clock, and saves up no more than the maximum.
SHARE_OF_TIME = 0.005
MAX_SAVED_SECONDS = 0.05
# An empty list has no key, so only a long absence tells a deleted list from an idle one.
FORGET_AFTER_DAYS = 7
MAX_LISTS = 25_000  # More lists and streams than this are an application's data, not its queues.

_FILTERS: dict[str, tuple[bytes, ...]] = {
    "list": (b"TYPE", b"list"),
    "stream": (b"TYPE", b"stream"),
    "binding": (b"MATCH", b"*" + BINDING_MARK + b"*", b"TYPE", b"set"),
    "index": (b"MATCH", b"*:queues", b"TYPE", b"set"),  # As Sidekiq keeps under a namespace.
}
_QUEUE_ROLES = ("list", "stream")


class Discovery:
    def __init__(self, link: Link, wanted: Callable[[bytes], bool], memory: Mapping[str, Any]) -> None:
        self._link = link
        self._wanted = wanted
        # Each key's role, and the day on which it was last seen.
        remembered = {name.encode("latin-1"): (role, day) for name, (role, day) in memory.items()}
        self.keys: dict[bytes, tuple[str, int]] = {
            key: entry for key, entry in remembered.items() if entry[0] not in _QUEUE_ROLES or wanted(key)
        }
        self.bindings: dict[bytes, frozenset[bytes]] = {}
        self.version = 0  # Rises whenever the keys, their roles or the bindings change.
        self.complete = False
        self.is_current = False  # Whether the last step was a whole pass.
        self.overflowed = False
        self._has_rejected = False
        self._cursors: dict[Node, dict[str, bytes]] = {}  # Empty for a server whose pass is finished.
        self._saved_seconds = 0.0
        self._stepped_at = time.monotonic()

    def step(self) -> None:
        masters = self._link.masters()
        started = time.monotonic()
        earned = self._saved_seconds + (started - self._stepped_at) * SHARE_OF_TIME
        deadline = started + (min(earned, MAX_SAVED_SECONDS) if self.complete else FIRST_PASS_STEP_SECONDS)
        was_complete = self.complete
        # A cursor means nothing to another server, so a new master starts from the beginning.
        from_the_start = not self._cursors
        self._cursors = {node: self._cursors.get(node, dict.fromkeys(_FILTERS, b"0")) for node in masters}
        for node, cursors in self._cursors.items():
            while cursors and time.monotonic() < deadline:
                began = time.monotonic()
                self._scan(node, cursors)
                if not self.complete and began - started > BURST_SECONDS:
                    time.sleep((time.monotonic() - began) * (1 / FIRST_PASS_SHARE - 1))
        finished = not any(self._cursors.values())
        self.is_current = finished and from_the_start
        if finished or not self.complete:
            self._read_bindings()
        if finished:
            for key in [key for key, (_, day) in self.keys.items() if day < today() - FORGET_AFTER_DAYS]:
                self.forget(key)
            self._cursors, self.complete = {}, True
        self._stepped_at = time.monotonic()
        self._saved_seconds = deadline - self._stepped_at if was_complete else 0

    def saw(self, key: bytes, role: str) -> None:
        known = self.keys.get(key)
        if b"queuewatch" in key and key.endswith(b".pidbox"):  # Our own, for the moment that we wait for workers.
            return
        if key.startswith(b"queuewatch:"):  # Our own broker, when scaled out, may share a Redis that we watch.
            return
        if known is None and role in _QUEUE_ROLES:
            if not self._wanted(key):
                self._has_rejected = True
                return
            if len(self.keys) - len(self.bindings) >= MAX_LISTS:
                self.overflowed = True
                return
        self.keys[key] = (role, today())
        self.version += known is None or known[0] != role

    def reconsider(self) -> None:
        """For when `wanted` may now say yes to a key that it turned down."""
        if self._has_rejected:
            self._cursors, self.complete, self._has_rejected = {}, False, False

    def forget(self, key: bytes) -> None:
        self.version += self.keys.pop(key, None) is not None

    def with_role(self, role: str) -> list[bytes]:
        return [key for key, entry in self.keys.items() if entry[0] == role]

    def memory(self) -> dict[str, Any]:
        return {key.decode("latin-1"): list(entry) for key, entry in self.keys.items()}

    def _scan(self, node: Node, cursors: dict[str, bytes]) -> None:
        scans = [command("SCAN", cursor, "COUNT", KEYS_PER_SCAN, *_FILTERS[role]) for role, cursor in cursors.items()]
        for role, reply in zip(list(cursors), node.pipeline(scans), strict=True):
            cursors[role], keys = checked(reply)
            for key in keys:
                self.saw(key, role)
            if cursors[role] == b"0":
                del cursors[role]

    def _read_bindings(self) -> None:
        keys = self.with_role("binding")
        bindings = {}
        for key, members in zip(keys, self._link.pipeline([command("SMEMBERS", key) for key in keys]), strict=True):
            if members and isinstance(members, list):
                bindings[key] = frozenset(members)
            else:
                self.forget(key)
        self.version += bindings != self.bindings
        self.bindings = bindings


def today() -> int:
    return int(time.time() // 86400)
