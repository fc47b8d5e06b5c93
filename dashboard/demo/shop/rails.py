"""A Rails app on Sidekiq. Its process is imitated, so that the demo needs no Ruby."""

import json
import random
import time
import uuid

import redis

from dashboard.demo.shop import GATEWAY_DOWN, GATEWAY_UP, every

IDENTITY = "web-1:412:0f3a9c"
JOBS = {"critical": "SyncStockJob", "default": "IndexProductJob"}
DEAD_JOBS, RETRYING_JOBS, SCHEDULED_JOBS = 42, 17, 120


def job(queue: str, **fields: object) -> str:
    arguments = [{"_aj_globalid": f"gid://shop/Product/{random.randrange(1000, 9999)}"}]
    inner = {"job_class": JOBS[queue], "job_id": str(uuid.uuid4()), "queue_name": queue, "arguments": arguments}
    now = int(time.time() * 1000)
    outer = {"class": "Sidekiq::ActiveJob::Wrapper", "wrapped": JOBS[queue], "queue": queue, "args": [inner]}
    return json.dumps({**outer, "jid": uuid.uuid4().hex[:24], "created_at": now, "enqueued_at": now, **fields})


def run(client: redis.Redis) -> None:
    now = time.time()
    refused = {"error_class": "Faraday::ConnectionFailed", "error_message": "Connection refused", "retry_count": 3}
    deaths = {job("critical", **refused): now - random.uniform(GATEWAY_UP, GATEWAY_DOWN) for _ in range(DEAD_JOBS)}
    client.zadd("dead", deaths)
    client.zadd("retry", {job("critical", **refused): now + random.uniform(3600, 7200) for _ in range(RETRYING_JOBS)})
    client.zadd("schedule", {job("default"): now + random.uniform(3600, 86400) for _ in range(SCHEDULED_JOBS)})
    client.sadd("queues", *JOBS)

    def beat() -> None:
        client.hset(IDENTITY, mapping={"info": json.dumps({"queues": list(JOBS)}), "beat": time.time()})
        client.expire(IDENTITY, 60)
        client.sadd("processes", IDENTITY)

    def consume(queue: str) -> None:
        while isinstance(raw := client.rpop(f"queue:{queue}"), bytes):
            work = {"queue": queue, "payload": raw.decode(), "run_at": int(time.time())}
            client.hset(f"{IDENTITY}:work", queue, json.dumps(work))
            time.sleep(random.uniform(0.1, 0.4))
            client.hdel(f"{IDENTITY}:work", queue)

    beat()
    every(5, beat)
    every(1.5, lambda: client.lpush("queue:critical", job("critical")))
    every(0.5, lambda: client.lpush("queue:default", job("default")))
    every(0.3, lambda: consume("critical"))
    every(1, lambda: consume("default"))
