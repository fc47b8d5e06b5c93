"""Applies the rules to a source's new readings."""

from collections.abc import Iterator

from dashboard.alerts import notices
from dashboard.alerts.models import Alert, Rule
from dashboard.alerts.state import State, measure, next_state
from dashboard.jobs.lease import Lease
from dashboard.live.hub import publish
from dashboard.queues import status
from dashboard.queues.models import Source
from dashboard.queues.status import Status

Change = tuple[Alert, str | None, Status | None]  # An alert, its next state, and its queue if still watched.


def evaluate(lease: Lease, source: Source) -> None:
    if source.error:
        return
    queues = status.of_source(source)
    if any(_changes(source, queues)):
        with lease.writing():  # Worked out again in here, as a rule may have been edited meanwhile.
            for alert, state, queue in list(_changes(source, queues)):
                _apply(alert, state, queue, source)
            publish("alerts")


def _changes(source: Source, queues: dict[int, Status]) -> Iterator[Change]:
    stored = Alert.objects.filter(queue__source=source, state__in=(State.PENDING, State.FIRING))
    open_alerts = {(alert.rule_id, alert.queue_id): alert for alert in stored}
    rules = {rule.pk: rule for rule in Rule.objects.all()}
    for rule in rules.values():
        for queue in filter(rule.covers, queues.values()):
            alert, at = open_alerts.pop((rule.pk, queue.id), None), queue.sampled_at or 0
            before = alert.state if alert else None
            after = next_state(rule, before, at - alert.since if alert else 0, measure(queue, rule.metric))
            if after != before:
                yield alert or Alert(rule=rule, queue_id=queue.id, since=at), after, queue
    for alert in open_alerts.values():  # The queue is gone, or the rule no longer covers it.
        yield alert, State.RESOLVED if alert.state == State.FIRING else None, None


def _apply(alert: Alert, state: str | None, queue: Status | None, source: Source) -> None:
    if state is None:
        alert.delete()
        return
    alert.state, at = state, queue.sampled_at if queue else source.sampled_at
    if state == State.FIRING:
        alert.fired_at = at
    elif state == State.RESOLVED:
        alert.resolved_at = at
    alert.save()
    if state != State.PENDING:
        notices.post(alert, queue or status.of_queue(alert.queue_id), watched=queue is not None)
