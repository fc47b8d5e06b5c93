import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import DatabaseError, connection, transaction
from django.db.models import QuerySet

from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import claimable, schedule

LEASE_SECONDS = 10  # How long a dead runner's work waits to be taken over.
RETRY_SECONDS = 5

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Stop at once: another runner has this job, or this one is shutting down."""


class Lease:
    """The right to run one job. Check it before each side effect."""

    def __init__(self, kind: Kind, target: int, stopping: threading.Event) -> None:
        self.kind = kind
        self.target = target
        self._token = uuid.uuid4().hex
        self._stopping = stopping

    @classmethod
    def claim(cls, kind: Kind, target: int, stopping: threading.Event | None = None) -> "Lease | None":
        lease, now = cls(kind, target, stopping or threading.Event()), time.time()
        job = Job.objects.filter(claimable(now), kind=kind, target=target)
        return lease if job.update(lease=lease._token, leased_until=now + LEASE_SECONDS, due_at=None) else None

    def run(self, work: Callable[["Lease"], float | None]) -> None:
        """Do the work, which answers when it is next due, renewing the lease meanwhile."""
        done = threading.Event()
        threading.Thread(target=self._renew, args=[done], name="lease", daemon=True).start()
        due_at: float | None = time.time()
        try:
            due_at = work(self)
        except LeaseLost:
            pass
        except Exception:
            log.exception("The %s job for %s failed, and will be tried again.", self.kind, self.target)
            due_at = time.time() + RETRY_SECONDS
        finally:
            done.set()
            with transaction.atomic():
                if self._held().update(lease="", leased_until=None) and due_at is not None:
                    schedule(self.kind, self.target, at=due_at)

    def check(self) -> None:
        if self._stopping.is_set() or not self._held().exists():
            raise LeaseLost

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that only the lease's holder can commit."""
        with transaction.atomic():
            if not self._extend():
                raise LeaseLost
            yield

    def sleep(self, seconds: float) -> None:
        if self._stopping.wait(seconds):
            raise LeaseLost

    def _held(self) -> QuerySet[Job]:
        return Job.objects.filter(kind=self.kind, target=self.target, lease=self._token)

    def _extend(self) -> bool:
        statement = "UPDATE jobs_job SET leased_until = %s WHERE kind = %s AND target = %s AND lease = %s"
        with connection.cursor() as cursor:  # By hand, as a redrive does this hundreds of times a second.
            cursor.execute(statement, [time.time() + LEASE_SECONDS, self.kind.value, self.target, self._token])
            return bool(cursor.rowcount)

    def _renew(self, done: threading.Event) -> None:
        while not done.wait(LEASE_SECONDS / 4):
            try:
                self._extend()
            except DatabaseError as error:
                log.warning("Could not renew the lease on the %s job: %s", self.kind, error)
        connection.close()
