"""Servers and data that several benchmarks need."""

import json
import os
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from dashboard.demo import servers
from tests.support.brokers import RedisLists, compact
from tests.support.product import Product

fetch = build_opener(ProxyHandler({})).open


@contextmanager
def fresh_redis():
    port = servers.free_port()
    with TemporaryDirectory() as folder, servers.redis_server(port, Path(folder)):
        yield RedisLists(f"redis://{servers.HOST}:{port}/0"), Path(folder)


@contextmanager
def queuewatch(url, folder):
    with Product(folder) as product:
        product.serve(*filter(None, [url]))
        product.create_admin()
        yield product


@contextmanager
def sidekiq_web(url, folder):
    port = servers.free_port()
    arguments = ["ruby", Path(__file__).with_name("sidekiq_web.rb"), port]
    with servers.process(arguments, folder / "sidekiq.log", {**os.environ, "REDIS_URL": url}, port):
        yield f"http://{servers.HOST}:{port}"


def sidekiq_job(queue, **fields):
    """About 350 bytes."""
    now = time.time()
    arguments = [{"customer_id": 4711, "order": uuid.uuid4().hex, "note": "n" * 130}]
    job = {"class": "SendReceipt", "queue": queue, "args": arguments, "retry": True, "jid": uuid.uuid4().hex[:24]}
    return compact({**job, "created_at": now, "enqueued_at": now, **fields})


@contextmanager
def slow_sqs(queues):
    """Gives a function that lists a queue's bodies, and a folder."""
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    port = urlsplit(endpoint).port

    def call(action, request):
        return json.load(fetch(Request(endpoint, json.dumps(request).encode(), {"X-Amz-Target": action})))

    arguments = [sys.executable, "-m", "benchmarks.slow_sqs", port]
    with TemporaryDirectory() as folder, servers.process(arguments, None, port=port):
        call("Fill", queues)
        yield lambda name: call("Bodies", [name])[name], Path(folder)
