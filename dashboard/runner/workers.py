"""Scaled out: beat sends each job as it falls due, and a Celery worker runs it.

A message only says where to look. The lease decides who runs a job, so one that is doubled or late does nothing.
"""

import logging
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import Celery, beat
from celery.worker import state
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from kombu.entity import Queue
from kombu.exceptions import OperationalError
from redis import RedisError

from dashboard.jobs import due
from dashboard.jobs.models import Kind
from dashboard.runner import work
from dashboard.runner.threads import THREADS, Runner

TASK = "queuewatch.run"
TICK_SECONDS = 0.1
# A worker takes a job that no message has brought by now. Alerts matter most when Redis is down, and ours may be too.
PATIENCE_SECONDS = 2
QUEUE_SECONDS = 60  # How long Redis keeps the messages for a worker that has died.

log = logging.getLogger(__name__)


def make_app() -> Celery:
    if not settings.REDIS_URL:
        raise ImproperlyConfigured(
            "This command is for scaling out, and needs QUEUEWATCH_REDIS_URL. Without it, “serve” does all the work."
        )
    app = Celery("queuewatch", fixups=[])  # Its Django fix-up would run the system checks, and little else of use.
    timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), settings.NETWORK_SECONDS)
    app.conf.update(
        broker_url=settings.REDIS_URL,
        broker_use_ssl={"ssl_cert_reqs": "required"} if settings.REDIS_URL.startswith("rediss:") else None,
        broker_transport_options={
            "global_keyprefix": settings.REDIS_PREFIX,
            "ack_emulation": False,  # The job's row is what survives a crash.
            "priority_steps": [0],
            **timeouts,
        },
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,  # Whoever can write to Redis may not stop our workers.
        worker_prefetch_multiplier=0,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


def _queue(home: str) -> Queue:
    return Queue(f"jobs{home and '.'}{home}", expires=QUEUE_SECONDS)


def run_worker(app: Celery, announce: Callable[[], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    work.tune_python()
    with Runner(work.WORK, patience=PATIENCE_SECONDS) as runner:

        def run(kind: str, target: int) -> None:
            runner.run(Kind(kind), target)

        def stop(*_: object) -> None:
            runner.stopping.set()  # Celery waits for its tasks, and a redrive may have hours to go.
            state.should_stop = 0

        app.task(run, name=TASK)
        app.conf.task_queues = [_queue(""), _queue(runner.name)]
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        work.schedule_all()
        announce()
        # Threads, as collectors and their connections must outlast a task. One is spare, to turn work away.
        app.WorkController(
            hostname=f"queuewatch@{runner.name}",
            pool_cls="threads",
            concurrency=sum(THREADS.values()) + 1,
            without_gossip=True,
            without_heartbeat=True,
            without_mingle=True,
        ).start()


def run_beat(app: Celery, announce: Callable[[], None]) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        announce()
        beat.Service(app, scheduler_cls=JobScheduler).start()


class JobScheduler(beat.Scheduler):  # type: ignore[misc]
    """Its schedule is the table of jobs."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._sent: set[due.Due] = set()  # Each is sent once, so that Redis does not fill up while no worker runs.

    def tick(self) -> float:
        soon, now = due.within(TICK_SECONDS), time.time()
        self._sent.intersection_update(soon)
        try:
            for job in soon:
                if job.at > now:
                    return job.at - now
                if job not in self._sent:
                    self.app.send_task(TASK, (job.kind.value, job.target), queue=_queue(job.home))
                    self._sent.add(job)
        except (OperationalError, RedisError) as error:
            log.error("Could not send a job.", exc_info=RedisError(error))
            return PATIENCE_SECONDS
        return TICK_SECONDS
