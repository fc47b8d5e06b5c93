"""Real Sidekiq: its worker, and its client and API through short Ruby programs."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from dashboard.demo import servers
from tests.support import brokers
from tests.support.waiting import until

APP = Path(__file__).with_name("sidekiq_app.rb")


@pytest.fixture
def sidekiq(redis_url):
    return brokers.Sidekiq(redis_url)


def ruby(url, program):
    """Gives the value of the program's last expression."""
    arguments = ["ruby", "-r", APP, "-e", f"puts JSON.generate([begin; {program}; end])"]
    output = subprocess.run(arguments, env={**os.environ, "REDIS_URL": url}, capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    return json.loads(output.stdout.splitlines()[-1])[0]


@contextmanager
def worker(url, folder, *queues):
    """Gives its process, and a function that lists what it has kept. Its job fails until folder/fixed exists."""
    kept, log = folder / "kept.txt", folder / "sidekiq.log"
    kept.touch()
    arguments = ["sidekiq", "--require", APP, "--concurrency", 2, *(f"--queue={queue}" for queue in queues)]
    with servers.process(arguments, log, {**os.environ, "REDIS_URL": url, "FOLDER": str(folder)}) as process:
        until(lambda: brokers.RedisLists(url).client.scard("processes"), 60)
        yield process, lambda: kept.read_text().splitlines()
        process.kill()  # It would wait for a held job.
