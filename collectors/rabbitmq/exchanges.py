"""Where a queue's dead letters go, worked out from the vhost's exchanges and bindings. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from collectors.rabbitmq.queues import Queue

EXCHANGE_COLUMNS = ("name", "type", "arguments", "policy")
BINDING_COLUMNS = ("source", "destination", "destination_type", "routing_key")

Binding = Mapping[str, Any]


class Exchanges:
    def __init__(self, exchanges: Iterable[Mapping[str, Any]] = (), bindings: Iterable[Binding] = ()) -> None:
        self._exchanges = {each["name"]: each for each in exchanges}
        self._bound: dict[str, dict[str, list[Binding]]] = defaultdict(lambda: defaultdict(list))  # By source and key.
        self._keys: dict[str, set[str]] = defaultdict(set)  # The routing keys that lead to each queue.
        for binding in bindings:
            self._bound[binding["source"]][binding["routing_key"]].append(binding)
            if binding["destination_type"] == "queue":
                self._keys[binding["destination"]].add(binding["routing_key"])

    def dead_letter_targets(self, queue: Queue) -> set[str]:
        exchange, key = queue.settings.dead_letter_exchange, queue.settings.dead_letter_key
        if exchange is None:
            return set()
        # Without a key of the queue's, a message keeps the one that brought it there.
        keys = {queue.name, *self._keys.get(queue.name, ())} if key is None else {key}
        return {name for each in keys for name in self._route(exchange, each, set())} - {queue.name}

    def may_route_unseen(self, exchange: str) -> bool:
        """A policy can give an exchange an alternate, and a plugin's exchange routes as it likes."""
        found = self._exchanges.get(exchange, {})
        return bool(found.get("policy")) or found.get("type", "").startswith("x-")

    def _route(self, name: str, key: str, visited: set[str]) -> set[str]:
        if name in visited or not (exchange := self._exchanges.get(name)):
            return set()
        visited.add(name)
        bound, queues = self._bound[name], set[str]()
        if exchange["type"] == "direct":
            keys = [key] if key in bound else []
        else:  # Any but a topic exchange may send it along every binding.
            keys = [each for each in bound if exchange["type"] != "topic" or overlap(each, key)]
        for binding in (binding for each in keys for binding in bound[each]):
            to = binding["destination"]
            queues |= {to} if binding["destination_type"] == "queue" else self._route(to, key, visited)
        alternate = (exchange.get("arguments") or {}).get("alternate-exchange")
        return queues if queues or alternate is None else self._route(alternate, key, visited)


def overlap(one: str, other: str) -> bool:
    """Whether some routing key matches both topic patterns."""
    ours, theirs = one.split("."), other.split(".")
    reached, todo = set(), [(0, 0)]
    while todo:
        if (place := todo.pop()) in reached or place[0] > len(ours) or place[1] > len(theirs):
            continue
        reached.add(place)
        here, there = place
        words = [*ours[here : here + 1], *theirs[there : there + 1]]
        if "#" in words:  # It ends, or takes up a word of the other.
            todo += [(here + 1, there), (here, there + 1)]
        elif len(words) == 2 and (words[0] == words[1] or "*" in words):
            todo.append((here + 1, there + 1))
    return (len(ours), len(theirs)) in reached
