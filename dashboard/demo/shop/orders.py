"""A stream with two groups, of which one reads in bursts."""

import random
import time
from typing import Any

import redis

from dashboard.demo.shop import every


def run(client: redis.Redis) -> None:
    def consume(group: str, count: int) -> None:
        batches: Any = client.xreadgroup(group, "worker-1", {"orders": ">"}, count=count)
        for _, entries in batches:
            time.sleep(0.4)
            client.xack("orders", group, *(entry_id for entry_id, _ in entries))

    for group in ("fulfilment", "analytics"):
        client.xgroup_create("orders", group, mkstream=True)
    every(0.1, lambda: client.xadd("orders", {"order": random.randrange(10**6)}, maxlen=50_000))
    every(0.1, lambda: consume("fulfilment", 20))
    every(12, lambda: consume("analytics", 400))
