"""Lets a command get background work done whether or not a server is running."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Kind
from dashboard.letters import tending
from dashboard.queues import sampling
from dashboard.queues.models import Source
from dashboard.runner import work
from dashboard.runner.threads import POLL_SECONDS, Runner

LOOK_SECONDS = 0.02

# Alerts are left to the server, whose settings their mails need.
_WORK: dict[Kind, Callable[[Lease], float | None]] = {
    Kind.SAMPLE: partial(work.sample, evaluate=False),
    Kind.DLQ: tending.tend,
}


def stand_in(sources: Iterable[Source]) -> Runner:
    """A runner for these sources' samples, and for whatever is added to its `only`. A server gets the first chance."""
    sources, now = list(sources), time.time()
    has_server = any(not source.is_stale(now) and source.sampled_at for source in sources)
    return Runner(_WORK, {(Kind.SAMPLE, source.pk) for source in sources}, patience=2 * POLL_SECONDS * has_server)


def wait(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(LOOK_SECONDS)


def sample_afresh(sources: list[Source]) -> None:
    """Needs a runner."""
    asked_at = time.time()
    sampling.request_sample(*(source.pk for source in sources))

    def is_sampled(source: Source) -> bool:
        source.refresh_from_db()
        return (source.attempted_at or 0) >= asked_at and (source.discovered or bool(source.error))

    for source in sources:
        wait(lambda: is_sampled(source))  # noqa: B023
