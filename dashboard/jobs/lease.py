import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.db import DatabaseError, connection, transaction
from django.db.models import Case, F, Q, QuerySet, When

from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import claimable, schedule

LEASE_SECONDS = 10  # How long a dead runner's work waits to be taken over.
RETRY_SECONDS = 5
# A collector learns from one sample to the next, so a source stays with its runner unless that is this late.
HANDOVER_SECONDS = 4
CLOCK_SLACK_SECONDS = 5  # How far the clocks of two machines may differ.

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """Stop at once: another runner has this job, or this one is shutting down."""


class Lease:
    """The right to run one job. Check it before each side effect."""

    def __init__(self, kind: Kind, target: int, stopping: threading.Event) -> None:
        self.kind = kind
        self.target = target
        self.taken_over = False  # Whether another runner may have had it since this one last did.
        self._token = uuid.uuid4().hex
        self._stopping = stopping

    @classmethod
    @transaction.atomic
    def claim(
        cls, kind: Kind, target: int, stopping: threading.Event | None = None, runner: str = ""
    ) -> "Lease | None":
        """A runner with a name becomes the home of the sources that it samples."""
        lease, now = cls(kind, target, stopping or threading.Event()), time.time()
        ours = Q(home__in=("", runner)) | Q(due_at__lte=now - HANDOVER_SECONDS) | Q(leased_until__lt=now)
        job = Job.objects.filter(claimable(now), ours, kind=kind, target=target)
        if not (found := job.values_list("home").first()):
            return None
        home = runner if kind == Kind.SAMPLE else ""
        lease.taken_over = found[0] != home
        job.update(lease=lease._token, leased_until=now + LEASE_SECONDS, due_at=None, home=home)
        return lease

    def run(self, work: Callable[["Lease"], float | None]) -> None:
        """Do the work, which answers when it is next due, renewing the lease meanwhile."""
        done, clock = threading.Event(), time.time() - time.monotonic()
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
            was_set_back = time.time() - time.monotonic() < clock - CLOCK_SLACK_SECONDS
            self._release(0 if was_set_back else due_at)

    @transaction.atomic
    def _release(self, due_at: float | None) -> None:
        now = time.time()
        # The time that it ran for is not lateness, for which another runner would take it.
        wanted_at = Case(When(due_at__lt=now, then=now), default=F("due_at"))
        if self._held().update(lease="", leased_until=None, due_at=wanted_at) and due_at is not None:
            schedule(self.kind, self.target, at=max(due_at, now))

    def check(self) -> None:
        """After this, it is ours for half a lease at least."""
        has_time = self._held().filter(leased_until__gt=time.time() + LEASE_SECONDS / 2)
        if self._stopping.is_set() or not (has_time.exists() or self._extend()):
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
            except DatabaseError:
                log.exception("Could not renew the lease on the %s job.", self.kind)
        connection.close()
