"""Runs due jobs on threads of this process."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from django.db import DatabaseError, connection

from dashboard.jobs import due
from dashboard.jobs import schedule as jobs
from dashboard.jobs.lease import HANDOVER_SECONDS, Lease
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
        self.name = uuid.uuid4().hex if only is None else ""  # One that stands in must not keep a server from a source.
        self.stopping = threading.Event()
        self._work = work
        self._patience = patience
        self._pool = ThreadPoolExecutor(sum(THREADS.values()), "job")
        self._taken: dict[Kind, set[int]] = {kind: set() for kind in Kind}
        self._lock = threading.Lock()
        self._dispatcher = threading.Thread(target=self._dispatch, name="runner")

    def __enter__(self) -> Self:
        self._dispatcher.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stopping.set()
        jobs.changed.set()
        self._dispatcher.join()
        self._pool.shutdown()
        if self.name:
            with suppress(DatabaseError):  # Others then take its sources a little later.
                Job.objects.filter(home=self.name).update(home="")

    def run(self, kind: Kind, target: int) -> None:
        """On the caller's thread, if it is still due and there is room for it."""
        if self._take(kind, target):
            self._run(kind, target)

    def _dispatch(self) -> None:
        while not self.stopping.is_set():
            jobs.changed.clear()
            wait = POLL_SECONDS
            for kind, target, due_at, home in due.within(POLL_SECONDS - self._patience):
                if self.only is not None and (kind, target) not in self.only:
                    continue
                delay = self._patience if home in ("", self.name) else max(self._patience, HANDOVER_SECONDS)
                if (left := due_at + delay - time.time()) > 0:
                    wait = min(wait, left)
                elif self._take(kind, target):
                    self._pool.submit(self._run, kind, target)
            jobs.changed.wait(wait)
        connection.close()

    def _take(self, kind: Kind, target: int) -> bool:
        with self._lock:
            taken = self._taken[kind]
            if target in taken or len(taken) >= THREADS[kind] or self.stopping.is_set():
                return False
            taken.add(target)
            return True

    def _run(self, kind: Kind, target: int) -> None:
        try:
            if lease := Lease.claim(kind, target, self.stopping, self.name):
                lease.run(self._work[kind])
        except DatabaseError:
            log.exception("Could not run the %s job.", kind)
            self.stopping.wait(1)
        finally:
            self._taken[kind].discard(target)
            jobs.changed.set()
