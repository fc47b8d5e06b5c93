"""A real Celery worker's app. Its task appends its argument to the file that KEPT names."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

from celery import Celery

from dashboard.demo import servers
from tests.support.waiting import until

app = Celery()


@app.task(name="keep")
def keep(text):
    with open(os.environ["KEPT"], "a") as file:
        file.write(text + "\n")


@contextmanager
def worker(url, folder, *options):
    """Gives a function that lists what the worker has kept."""
    kept, log = folder / "kept.txt", folder / "worker.log"
    kept.touch()
    log.write_text("")
    environment = {
        **os.environ,
        "CELERY_BROKER_URL": url,
        "KEPT": str(kept),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    del environment["DJANGO_SETTINGS_MODULE"]
    quick = ["--without-mingle", "--without-gossip", "--loglevel=INFO", "--concurrency=1"]
    with servers.process(
        [sys.executable, "-m", "celery", "-A", __name__, "worker", *quick, *options], log, environment
    ):
        until(lambda: " ready." in log.read_text())
        yield lambda: kept.read_text().splitlines()
