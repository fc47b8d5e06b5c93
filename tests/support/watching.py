"""The background jobs, run one at a time in the test's own thread."""

from contextlib import closing, contextmanager

from collectors import open_collector
from collectors.contract import Access
from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from dashboard.letters import operations, search
from dashboard.letters.models import Operation
from dashboard.queues import sampling, sources, status
from dashboard.runner.threads import Runner
from dashboard.runner.work import WORK


def read(collector):
    while not collector.discover():
        pass
    return {reading.queue.name: reading for reading in collector.read()}


def read_once(url, **options):
    with closing(open_collector(url, options)) as collector:
        return read(collector)


def run_job(kind, target=0):
    """Unlike the runner, this lets an exception through to the test."""
    failures = []

    def work(lease):
        try:
            return WORK[kind](lease)
        except Exception as error:
            failures.append(error)

    schedule(kind, target)
    Lease.claim(kind, target).run(work)
    if failures:
        raise failures[0]


class Watched:
    """A saved source."""

    def __init__(self, url, options=None, name=""):
        self.source = sources.add("tester", url, name, options)

    def sample(self):
        sampling.request_sample(self.source.pk)
        run_job(Kind.SAMPLE, self.source.pk)
        self.source.refresh_from_db()
        return {queue.info.name: queue for queue in status.of_source(self.source).values()}

    def index(self, name):
        dlq = self.sample()[name]
        if dlq.info.access in (Access.SCAN, Access.PARTIAL):
            operations.scan("tester", dlq)
        run_job(Kind.DLQ, dlq.id)
        return dlq

    def letters(self, dlq, query=""):
        return list(search.dead_letters(dlq.id, query).select_related("payload", "cause").order_by("id"))

    def preview(self, dlq, action, query="", ids=None):
        return operations.preview("tester", dlq, Operation.Action(action), query, ids)

    def carry_out(self, operation, **options):
        operations.start("tester", operation, operations.Choices(**{"rate": 0, **options}))
        return self.resume(operation)

    def resume(self, operation):
        run_job(Kind.DLQ, operation.dlq_id)
        operation.refresh_from_db()
        return operation


@contextmanager
def sampled_meanwhile(watched):
    """For an operation that waits for a sample, as a trial does."""
    with Runner({Kind.SAMPLE: WORK[Kind.SAMPLE]}, {(Kind.SAMPLE, watched.source.pk)}):
        yield


def tally(operation):
    counts = {name: getattr(operation, name) for name in ("done", "missing", "failed", "possible_duplicates")}
    return operation.state, {name: count for name, count in counts.items() if count}
