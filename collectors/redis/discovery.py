"""Finds the keys that may be queues, a little at a time."""

import time
from collections.abc import Mapping
from typing import Any

from collectors.redis.celery import BINDING_MARK
from collectors.redis.link import Link, checked, command

KEYS_PER_SCAN = 1000  # About a millisecond of Redis's time.
FIRST_PASS_STEP_SECONDS = 1.0
# After the first pass, discovery earns this share of the clock, and saves up no more than the maximum.
SHARE_OF_TIME = 0.005
MAX_SAVED_SECONDS = 0.05
# An empty list has no key, so only a long absence tells a deleted list from an idle one.
FORGET_LIST_AFTER_DAYS = 7

_FILTERS: dict[str, tuple[bytes, ...]] = {
    "list": (b"TYPE", b"list"),
    "stream": (b"TYPE", b"stream"),
    "binding": (b"MATCH", b"*" + BINDING_MARK + b"*", b"TYPE", b"set"),
}


class Discovery:
    def __init__(self, link: Link, memory: Mapping[str, Any]) -> None:
        self._link = link
        # Each key's role, and the day on which it was last seen.
        self.keys: dict[bytes, tuple[str, int]] = {
            key.encode("latin-1"): (role, day) for key, (role, day) in memory.items()
        }
        self.bindings: dict[bytes, frozenset[bytes]] = {}
        self.version = 0  # Rises whenever the keys, their roles or the bindings change.
        self.complete = False
        self._cursors = dict.fromkeys(_FILTERS, b"0")
        self._saved_seconds = 0.0
        self._stepped_at = time.monotonic()
        self._memory: dict[str, Any] | None = None

    def step(self) -> None:
        started = time.monotonic()
        earned = self._saved_seconds + (started - self._stepped_at) * SHARE_OF_TIME
        deadline = started + (min(earned, MAX_SAVED_SECONDS) if self.complete else FIRST_PASS_STEP_SECONDS)
        was_complete = self.complete
        while self._cursors and time.monotonic() < deadline:
            self._scan()
        if not self._cursors or not self.complete:
            self._read_bindings()
        if not self._cursors:
            self._forget_old_lists()
            self._cursors = dict.fromkeys(_FILTERS, b"0")
            self.complete = True
        self._stepped_at = time.monotonic()
        self._saved_seconds = deadline - self._stepped_at if was_complete else 0

    def saw(self, key: bytes, role: str) -> None:
        entry = (role, _today())
        if (known := self.keys.get(key)) != entry:
            self.keys[key] = entry
            self._memory = None
            self.version += known is None or known[0] != role

    def forget(self, key: bytes) -> None:
        if self.keys.pop(key, None):
            self._memory = None
            self.version += 1

    def with_role(self, role: str) -> list[bytes]:
        return [key for key, entry in self.keys.items() if entry[0] == role]

    def memory(self) -> dict[str, Any]:
        if self._memory is None:
            self._memory = {key.decode("latin-1"): list(entry) for key, entry in self.keys.items()}
        return self._memory

    def _scan(self) -> None:
        cursors = list(self._cursors.items())
        scans = [command("SCAN", cursor, "COUNT", KEYS_PER_SCAN, *_FILTERS[role]) for role, cursor in cursors]
        for (role, _), reply in zip(cursors, self._link.pipeline(scans), strict=True):
            self._cursors[role], keys = checked(reply)
            for key in keys:
                self.saw(key, role)
            if self._cursors[role] == b"0":
                del self._cursors[role]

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

    def _forget_old_lists(self) -> None:
        oldest = _today() - FORGET_LIST_AFTER_DAYS
        for key in [key for key, (_, day) in self.keys.items() if day < oldest]:
            self.forget(key)


def _today() -> int:
    return int(time.time() // 86400)
