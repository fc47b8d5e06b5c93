"""One Redis database, whether it is a single server, a master behind Sentinel, or a cluster."""

import threading
import time
from bisect import bisect
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

from hiredis import Reader
from redis.crc import key_slot
from redis.exceptions import AskError, ResponseError

from collectors.contract import BrokerError
from collectors.redis.node import Node, checked, command, fields
from collectors.redis.urls import Location, Settings

RELOCATE_SECONDS = 1  # How often Sentinel, or a cluster, is asked where the data is.

T = TypeVar("T")
# A reader that yields commands, is sent their replies, and so on until it has an answer.
Plan = Generator[Sequence[bytes], list[Any], T]

_KEY_POSITION = {b"XINFO": 2, b"EVAL": 3}


class Link:
    """Routes each command to the server that has its key. See Node for how errors come back."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.is_cluster = False
        self.server = ""  # Its make and version, where it says.
        self._nodes: dict[tuple[object, ...], Node] = {}
        self._sentinels = [Node(settings) for settings in location.sentinels]
        self._first_slots: list[int] = []
        self._owners: list[Node] = []  # For each range of slots.
        self._valid_until = float("-inf")
        self._lock = threading.Lock()

    @property
    def busy_seconds(self) -> float:
        return sum(node.busy_seconds for node in list(self._nodes.values())) / max(1, len(set(self._owners)))

    def masters(self) -> list[Node]:
        with self._lock:
            if time.monotonic() >= self._valid_until:
                self._locate()
                fixed = not (self._sentinels or self.is_cluster)
                self._valid_until = float("inf") if fixed else time.monotonic() + RELOCATE_SECONDS
            return list(dict.fromkeys(self._owners))

    def call(self, *parts: bytes | str | int) -> Any:
        return checked(self.pipeline([command(*parts)])[0])

    def pipeline(self, commands: Sequence[bytes]) -> list[Any]:
        if not commands:
            return []
        master, *_ = self.masters()
        if not self.is_cluster:
            return master.pipeline(commands)
        return self._scatter([[each] for each in commands], lambda node, groups: node.pipeline([g[0] for g in groups]))

    def snapshots(self, groups: Sequence[Sequence[bytes]]) -> list[Any]:
        """Each group reads one key, with no write in between. Gives all replies, flat."""
        master, *_ = self.masters()
        if not self.is_cluster:
            return master.snapshots(groups)
        return self._scatter(groups, lambda node, share: node.snapshots(share, together=1))

    def run(self, plans: Iterable[Plan[T]]) -> list[T]:
        """Advance many plans side by side, one round trip for each step of the longest."""
        waiting: list[tuple[Plan[T], Any]] = [(plan, None) for plan in plans]
        answers = []
        while waiting:
            commands: list[bytes] = []
            asking = []
            for plan, replies in waiting:
                try:
                    start = len(commands)
                    commands += plan.send(replies)
                    asking.append((plan, start, len(commands)))
                except StopIteration as finished:
                    answers.append(finished.value)
            answered = self.pipeline(commands)
            waiting = [(plan, answered[start:end]) for plan, start, end in asking]
        return answers

    def close(self) -> None:
        for node in (*self._nodes.values(), *self._sentinels):
            node.close()

    def _node(self, **place: object) -> Node:
        if (key := tuple(place.values())) not in self._nodes:
            settings: Settings = {**self.location.server, **place}
            self._nodes[key] = Node(settings)
        return self._nodes[key]

    def _locate(self) -> None:
        if self.is_cluster:
            _ask_any(list(dict.fromkeys([*self._owners, self._node()])), self._map_slots)
            return
        node = self._node(**_ask_any(self._sentinels, self._find_master)) if self._sentinels else self._node()
        if self._owners == [node]:
            return
        [hello] = node.pipeline([command("HELLO", 2)])  # The one command that every user may run.
        about = fields(hello) if isinstance(hello, list) else {}
        self.server = b" ".join(about.get(part, b"") for part in (b"server", b"version")).decode().strip().capitalize()
        if about.get(b"mode") == b"sentinel":
            raise BrokerError(f"{node.name} is a Sentinel. Start the URL with sentinel://.", permanent=True)
        if about.get(b"mode") == b"cluster":
            self._map_slots(node)
            self.is_cluster = True
        else:
            self._owners = [node]

    def _find_master(self, sentinel: Node) -> Settings:
        try:
            [reply] = sentinel.pipeline([command("SENTINEL", "MASTERS")])
        except BrokerError as error:
            if "login" not in str(error):
                raise
            raise BrokerError(
                f"Sentinel {sentinel.name} refused the login. Add ?sentinel_password=… to the URL."
            ) from None
        masters = {each[b"name"].decode(): each for each in map(fields, checked(reply))}
        name = self.location.master or (next(iter(masters)) if len(masters) == 1 else "")
        if name not in masters:
            raise BrokerError(f"End the URL with one of the masters that Sentinel has: {', '.join(masters) or 'none'}.")
        return {"host": masters[name][b"ip"].decode(), "port": int(masters[name][b"port"])}

    def _map_slots(self, node: Node) -> None:
        ranges = sorted(checked(node.pipeline([command("CLUSTER", "SLOTS")])[0]), key=lambda each: each[0])
        if not ranges:
            raise BrokerError("The Redis cluster has no slots assigned.")
        seed = self.location.server.get("host")
        self._first_slots = [first for first, *_ in ranges]
        self._owners = [
            self._node(host=host.decode() if host else seed, port=port) for _, _, (host, port, *_), *_ in ranges
        ]

    def _scatter(
        self, groups: Sequence[Sequence[bytes]], run: Callable[[Node, list[Sequence[bytes]]], list[Any]]
    ) -> list[Any]:
        with self._lock:
            first_slots, owners = self._first_slots, self._owners
        reader, nodes = Reader(), []
        shares: dict[Node, list[Sequence[bytes]]] = {}
        for group in groups:
            reader.feed(group[0])
            parts = reader.gets()
            key = parts[min(_KEY_POSITION.get(parts[0], 1), len(parts) - 1)]
            nodes.append(node := owners[bisect(first_slots, key_slot(key)) - 1])
            shares.setdefault(node, []).append(group)
        replies = {node: iter(run(node, share)) for node, share in shares.items()}
        results = [next(replies[node]) for node, group in zip(nodes, groups, strict=True) for _ in group]
        if any(isinstance(result, AskError) for result in results):  # Which MOVED is too.
            self._valid_until = float("-inf")
        return results


def _ask_any(nodes: list[Node], ask: Callable[[Node], T]) -> T:
    """The first answer. The node that gave it moves to the front, so that one that is down costs only one wait."""
    errors = []
    for node in list(nodes):
        try:
            answer = ask(node)
        except BrokerError as error:
            errors.append(str(error))
        else:
            nodes.remove(node)
            nodes.insert(0, node)
            return answer
    raise BrokerError(" ".join(dict.fromkeys(errors)))


def succeeded(replies: list[Any]) -> list[Any]:
    """For a plan: raises the first error among the replies."""
    for reply in replies:
        if isinstance(reply, ResponseError):
            raise reply
    return replies
