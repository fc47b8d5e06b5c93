"""Runs due jobs on threads of this process."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from django.db import DatabaseError, connection

from dashboard.jobs import schedule as jobs
from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Job, Kind

POLL_SECONDS = 0.25  # How soon work that another process scheduled is noticed.
# Each kind has its own threads, so that big operations cannot hold up sampling or mail.
THREADS = {Kind.SAMPLE: 100, Kind.DLQ: 16, Kind.MAIL: 3, Kind.TIDY: 1}

log = logging.getLogger(__name__)


class Runner:
    """Runs for the length of a `with` block. At its end, running jobs stop at their next safe point."""

    def __init__(
        self,
        work: Mapping[Kind, Callable[[Lease], float | None]],
        only: set[tuple[Kind, int]] | None = None,
        patience: float = 0,
    ) -> None:
        """It takes `only` these jobs if given, and each only once it has been due for `patience` seconds."""
        self.only = only
        self._work = work
        self._patience = patience
        self._stopping = threading.Event()
        self._pools = {kind: ThreadPoolExecutor(threads, kind.value) for kind, threads in THREADS.items()}
        self._taken: set[tuple[Kind, int]] = set()
        self._dispatcher = threading.Thread(target=self._dispatch, name="runner")

    def __enter__(self) -> Self:
        self._dispatcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        jobs.changed.set()
        self._dispatcher.join()
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)

    def _dispatch(self) -> None:
        while not self._stopping.is_set():
            jobs.changed.clear()
            wake_at = time.time() + POLL_SECONDS
            try:
                soon = list(
                    Job.objects.filter(jobs.claimable(wake_at)).values_list("kind", "target", "due_at", "leased_until")
                )
            except DatabaseError as error:
                log.error("Could not look for work: %s", error)
                soon = []
            for kind, target, due_at, leased_until in soon:
                if self.only is not None and (kind, target) not in self.only:
                    continue
                if (at := (leased_until or due_at or 0) + self._patience) > time.time():
                    wake_at = min(wake_at, at)
                elif (job := (Kind(kind), target)) not in self._taken:
                    self._taken.add(job)
                    self._pools[job[0]].submit(self._run, *job)
            jobs.changed.wait(wake_at - time.time())
        connection.close()

    def _run(self, kind: Kind, target: int) -> None:
        try:
            if lease := Lease.claim(kind, target, self._stopping):
                lease.run(self._work[kind])
        except DatabaseError as error:
            log.error("Could not run the %s job: %s", kind, error)
            self._stopping.wait(1)
        finally:
            self._taken.discard((kind, target))
            jobs.changed.set()
