from collections import deque
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from collectors.contract import DeadLetters, Option, Pace, QueueInfo, Reading
from collectors.redis import celery, link
from collectors.redis.dead_letters import ListDeadLetters
from collectors.redis.discovery import Discovery
from collectors.redis.layout import lay_out
from collectors.redis.lists import Lists
from collectors.redis.streams import Streams
from collectors.units import parse_interval

SHARE_OF_TIME = 0.015  # With discovery's share, this keeps us under 2% of Redis's time.


class RedisCollector:
    """One Redis database, with its lists, streams and Celery queues."""

    schemes: ClassVar[tuple[str, ...]] = ("redis", "rediss", "unix")
    example: ClassVar[str] = "redis://localhost:6379/0"
    options: ClassVar[tuple[Option, ...]] = (
        Option("interval", "5s", parse_interval, "Time between samples while no page is open."),
        Option("watched_interval", "1s", parse_interval, "Time between samples while a page is open."),
    )

    @staticmethod
    def address(url: str) -> str:
        return link.address(url)

    def __init__(self, url: str, options: Mapping[str, Any], memory: Mapping[str, Any]) -> None:
        self._options = options
        self._link = link.Link(url)
        self._letters_link = link.Link(url)  # Apart, so that a redrive does not count as the cost of sampling.
        self._discovery = Discovery(self._link, memory.get("keys", {}))
        self._lists = Lists(self._link, self._discovery)
        self._streams = Streams(self._link, self._discovery)
        self._arranged = -1
        self._costs: deque[float] = deque(maxlen=5)

    def discover(self) -> bool:
        self._discovery.step()
        return self._discovery.complete

    def read(self, only: Collection[bytes] | None = None) -> list[Reading]:
        found = self._discovery
        if self._arranged != found.version:
            apps = celery.apps(found.bindings)
            layout = lay_out(found.with_role("list"), found.with_role("stream"), apps)
            self._lists.arrange(layout.lists, apps)
            self._streams.arrange(layout.streams)
            self._arranged = found.version
        before = self._link.busy_seconds
        readings = self._lists.read() + self._streams.read()
        if not readings:
            self._link.pipeline([link.command("PING")])  # With no queue to read, still notice an outage.
        self._costs.append(self._link.busy_seconds - before)
        return readings

    def pace(self) -> Pace:
        # The cheapest recent sample: the others include time that this process spent on something else.
        rest = min(self._costs, default=0) / SHARE_OF_TIME
        idle = max(self._options["interval"], rest)
        watched = min(idle, max(self._options["watched_interval"], rest))
        return Pace(idle, watched, watched)

    def memory(self) -> Mapping[str, Any]:
        return {"keys": self._discovery.memory()}

    def dead_letters(self, dlq: QueueInfo) -> DeadLetters:
        return ListDeadLetters(self._letters_link, dlq)

    def close(self) -> None:
        self._link.close()
        self._letters_link.close()
