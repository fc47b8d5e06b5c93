"""What people change: rules, a queue's own thresholds, acknowledgements and silences."""

import time
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from dashboard.accounts.audit import audit
from dashboard.alerts import notices
from dashboard.alerts.models import Alert, Defaults, Delivery, Metric, Override, Rule, Silence
from dashboard.live.topics import publish
from dashboard.queues.history import DAY, TIERS
from dashboard.queues.models import Source
from dashboard.queues.status import Status

KEEP_DELIVERIES_SECONDS = 90 * DAY

_DEFAULTS = (
    ("New dead letters", Metric.NEW_DEAD, 0, 0),
    ("Oldest message over 15 minutes", Metric.AGE, 900, 60),
    ("In flight for over an hour", Metric.IN_FLIGHT_AGE, 3600, 60),
    ("Backlog with no consumer", Metric.NO_CONSUMER, 0, 300),
    ("Letters about to expire", Metric.EXPIRING, 0, 0),
    ("Source unreachable", Metric.UNREACHABLE, 0, 60),
)


@transaction.atomic
def add_defaults() -> None:
    """Only ever once."""
    if Defaults.objects.get_or_create(pk=1)[1]:
        for name, metric, above, hold in _DEFAULTS:
            Rule.objects.create(name=name, metric=metric, above=above, for_seconds=hold, sure_queues_only=True)


@transaction.atomic
def save(actor: str, rule: Rule, fields: Mapping[str, Any]) -> Rule:
    """The next sample of each source applies it."""
    if rule.pk and fields.get("metric", rule.metric) != rule.metric:  # These were about something else.
        notices.post_endings(Rule.objects.get(pk=rule.pk))
        Alert.objects.filter(rule=rule).delete()
        Override.objects.filter(rule=rule).delete()
    plain = {name: value for name, value in fields.items() if name != "channels"}
    audit(actor, "rule changed" if rule.pk else "rule added", fields.get("name", rule.name), **plain)
    vars(rule).update(plain)
    rule.save()
    if "channels" in fields:
        rule.channels.set(fields["channels"])
    publish("alerts")
    return rule


@transaction.atomic
def delete(actor: str, rule: Rule) -> None:
    audit(actor, "rule deleted", rule.name)
    notices.post_endings(rule)
    rule.delete()
    publish("alerts")


@transaction.atomic
def override(actor: str, rule: Rule, queue: Status, above: int | None) -> None:
    """None goes back to the rule's own threshold."""
    Override.objects.filter(rule=rule, queue_id=queue.id).delete()
    if above is not None:
        Override.objects.create(rule=rule, queue_id=queue.id, above=above)
    audit(actor, "threshold overridden", f"{rule.name} on {queue.title}", above=above)
    publish("alerts")


@transaction.atomic
def acknowledge(actor: str, alert: Alert) -> None:
    if Alert.objects.filter(pk=alert.pk, state=Alert.State.FIRING, acknowledged_by="").update(acknowledged_by=actor):
        audit(actor, "alert acknowledged", alert.rule.name, alert=alert.pk)
        publish("alerts")


@transaction.atomic
def silence(actor: str, alert: Alert, scope: str, seconds: float, reason: str) -> Silence:
    """The scope is this "alert", its whole "queue", or its whole "rule"."""
    muted = Silence(
        rule=None if scope == "queue" else alert.rule,
        source=None if scope == "rule" else alert.source,
        queue=None if scope == "rule" else alert.queue,
    )
    return _begin(actor, muted, seconds, reason, alert.rule.name, alert=alert.pk, scope=scope)


@transaction.atomic
def silence_ahead(
    actor: str, rule: Rule | None, source: Source | None, queue: Status | None, seconds: float, reason: str
) -> Silence:
    """Of whatever alerts match all that is given, even if there are none yet."""
    muted = Silence(rule=rule, source=queue.source if queue else source, queue_id=queue.id if queue else None)
    place = f"on {queue.title}" if queue else f"on {source.name}" if source else "everywhere"
    return _begin(actor, muted, seconds, reason, f"{rule.name if rule else 'Every rule'} {place}")


def _begin(actor: str, muted: Silence, seconds: float, reason: str, subject: str, **detail: object) -> Silence:
    muted.until, muted.reason, muted.actor = time.time() + seconds, reason, actor
    muted.save()
    audit(actor, "silence added", subject, seconds=seconds, reason=reason, **detail)
    publish("alerts")
    return muted


@transaction.atomic
def end_silence(actor: str, ended: Silence) -> None:
    audit(actor, "silence ended", ended.reason, silence=ended.pk)
    ended.delete()
    notices.schedule_soon()
    publish("alerts")


def forget_old(now: float) -> None:
    """Alerts last as long as the charts that show them."""
    Silence.objects.filter(until__lt=now).delete()
    Delivery.objects.filter(created_at__lt=now - KEEP_DELIVERIES_SECONDS).exclude(alerts__untold=True).delete()
    Alert.objects.filter(resolved_at__lt=now - max(TIERS.values())).delete()
