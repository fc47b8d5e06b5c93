"""Prometheus's text format, from what is stored. Written by hand, as its client takes several times as long."""

import time
from collections.abc import Callable, Iterable, Iterator

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from prometheus_client import PROCESS_COLLECTOR, generate_latest

from dashboard.alerts import current, outbox
from dashboard.alerts.models import Alert
from dashboard.letters.models import Operation
from dashboard.queues import status
from dashboard.queues.models import Source
from dashboard.queues.status import Status
from dashboard.runner import health

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_OF_QUEUES: dict[str, tuple[str, Callable[[Status], float | None]]] = {
    "depth": ("Messages waiting.", lambda queue: queue.reading.depth),
    "in_flight": ("Messages taken and not yet finished.", lambda queue: queue.reading.in_flight),
    "scheduled": ("Messages due later.", lambda queue: queue.reading.scheduled),
    "retrying": ("Scheduled messages that have failed before.", lambda queue: queue.reading.retrying),
    "age_seconds": ("The least that the oldest waiting message has waited.", lambda queue: queue.age),
    "in_flight_age_seconds": (
        "The least that the oldest taken message has been out.",
        lambda queue: queue.in_flight_age,
    ),
    "consumers": ("Consumers of the queue.", lambda queue: queue.reading.consumers),
    "dead": (
        "Dead letters, on their DLQ alone so that each counts once.",
        lambda queue: queue.dead if queue.info.is_dlq else None,
    ),
    "drain_seconds": ("Time until the queue is empty, at its present trend.", lambda queue: queue.drain_seconds),
}
_OF_SOURCES: dict[str, tuple[str, Callable[[Source], float | None]]] = {
    "up": (
        "1 if the source's last sample worked and is fresh.",
        lambda source: int(bool(source.sampled_at) and not source.error and not source.is_stale(time.time())),
    ),
    "last_sample_timestamp_seconds": ("When a sample last worked.", lambda source: source.sampled_at),
    "sample_duration_seconds": ("How long that sample took.", lambda source: source.sample_seconds),
}


def metrics(request: HttpRequest) -> HttpResponse:
    sources = status.all_sources()
    text = "".join([*_queues(status.of_sources(sources)), *_sources(sources), *_own()])
    return HttpResponse(text.encode() + generate_latest(PROCESS_COLLECTOR), CONTENT_TYPE)


def _queues(queues: list[Status]) -> Iterator[str]:
    labelled = [(_labels_of(queue), queue) for queue in queues]
    yield _gauge(
        "queue_up",
        "1 if the queue's last reading worked and is fresh. Otherwise its numbers are left out.",
        ((labels, int(not (queue.error or queue.stale))) for labels, queue in labelled),
    )
    fresh = [(labels, queue) for labels, queue in labelled if not queue.stale]
    for name, (meaning, value) in _OF_QUEUES.items():
        yield _gauge(f"queue_{name}", meaning, ((labels, value(queue)) for labels, queue in fresh))
    yield _gauge(
        "queue_lower_bound",
        "1 for each of a queue's numbers that may be higher than given.",
        ((f'{labels},number="{number}"', 1) for labels, queue in fresh for number in queue.lower_bounds),
    )


def _labels_of(queue: Status) -> str:
    """With its id, as two keys that are not UTF-8 can read the same. "namespace" is Kubernetes' own label."""
    info = queue.info
    return (
        f'source="{_escaped(queue.source.name)}",queue="{_escaped(info.name)}",queue_id="{queue.id}",'
        f'kind="{info.kind}",dlq="{"true" if info.is_dlq else "false"}"'
        + (f',queue_namespace="{_escaped(info.namespace)}"' if info.namespace else "")
        + (f',group="{_escaped(queue.group)}"' if info.group else "")
    )


def _sources(sources: list[Source]) -> Iterator[str]:
    for name, (meaning, value) in _OF_SOURCES.items():
        yield _gauge(f"source_{name}", meaning, ((f'source="{_escaped(each.name)}"', value(each)) for each in sources))


def _own() -> Iterator[str]:
    states = (Alert.State.PENDING, Alert.State.FIRING)
    found = current.alerts().filter(state__in=states).order_by().values_list("state").annotate(Count("id"))
    alerts = dict.fromkeys(states, 0) | dict(found)
    running = Operation.objects.filter(state=Operation.State.RUNNING).count()
    yield _gauge("alerts", "Open alerts.", ((f'state="{state}"', count) for state, count in alerts.items()))
    yield _gauge("operations_running", "Operations that have started and not ended.", [("", running)])
    yield _gauge("outbox_messages", "Notices that have yet to be delivered.", [("", outbox.waiting().count())])
    yield _gauge(
        "stalled",
        "1 for background work that has stalled, as /healthz reports it.",
        ((f'work="{work}"', int(has_stalled)) for work, has_stalled in health.stalled().items()),
    )


def _gauge(name: str, meaning: str, samples: Iterable[tuple[str, float | None]]) -> str:
    name = f"queuewatch_{name}"
    lines = [
        f"{name}{{{labels}}} {value}\n" if labels else f"{name} {value}\n"
        for labels, value in samples
        if value is not None
    ]
    return "".join([f"# HELP {name} {meaning}\n# TYPE {name} gauge\n", *lines])


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
