"""Decides who is due to hear of which alerts, and puts one message for each of them in the outbox."""

import time
from collections import defaultdict
from email.utils import make_msgid
from typing import NamedTuple
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import F

from dashboard.alerts import current, recipients, wording
from dashboard.alerts.models import Alert, Channel, Delivery, Flow, Metric, Rule
from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from dashboard.live.topics import publish
from dashboard.refusals import Refusal

GATHER_SECONDS = 6  # Longer than the time between samples, so that alerts that fire together leave together.
REMINDER_SECONDS = 4 * 3600
REMINDER_SLACK_SECONDS = 300  # Reminders that are nearly due go with one that is.
# The least time before each further notice of new dead letters. A steady trickle must not flood anyone.
FURTHER_NOTICE_SECONDS = (0, 300, 900, 3600)
LOOK_SECONDS = 30

# The jobs of Kind.MAIL. Apart, so that neither a slow webhook nor a slow mail server holds up the rest.
COMPOSE, SEND_MAIL, SEND_CHANNELS = range(3)


class Recipient(NamedTuple):
    name: str
    channel_id: int | None = None


class Batch(NamedTuple):
    event: str
    recipient: Recipient
    thread: str = ""


def schedule_soon() -> None:
    schedule(Kind.MAIL, COMPOSE, at=time.time() + GATHER_SECONDS)


def compose(lease: Lease, now: float) -> float:
    untold = list(current.alerts().filter(untold=True).select_related("rule", "source").order_by("id"))
    silences = list(current.silences(now))
    flows = Flow.objects.in_bulk([each.queue_id or 0 for each in untold])
    heard = [alert for alert in untold if not any(silence.mutes(alert) for silence in silences)]
    audiences = {rule: recipients_of(rule) for rule in {alert.rule for alert in heard}}
    first = [alert for alert in heard if alert.told_at is None and audiences[alert.rule]]
    ended = [alert for alert in heard if alert.resolved_at]
    told = [alert for alert in heard if alert.told_at and not alert.resolved_at]
    more = [alert for alert in heard if alert.told_at and _has_more(alert, flows.get(alert.queue_id or 0), now)]
    times = [*(alert.fired_at or 0 for alert in first), *(alert.resolved_at or 0 for alert in ended)]
    if times and now < (ready_at := min(times) + GATHER_SECONDS) <= now + 2 * GATHER_SECONDS:  # Clocks can step back.
        return ready_at
    reminded = _overdue(set(told).difference(more), now)
    deaths = {alert.pk: flow.deaths for alert in (*first, *more, *reminded) if (flow := flows.get(alert.queue_id or 0))}
    news = {
        alert.pk: deaths.get(alert.pk, 0) - alert.told_deaths
        for alert in (*first, *more)
        if alert.rule.metric == Metric.NEW_DEAD
    }
    with lease.writing():
        for event, alerts in (("firing", more), ("reminder", reminded)):
            _post_further(event, alerts, news, now)
        _post_first([*first, *reminded], audiences, news, now)
        _post_further("resolved", ended, news, now)
        for alert in (*first, *more, *reminded):
            Alert.objects.filter(pk=alert.pk).update(
                told_at=now, told_deaths=deaths.get(alert.pk, 0), times_told=F("times_told") + 1
            )
        # Whoever heard that an alert fired also hears that it ended, once any silence is over.
        unheard_of = [alert for alert in untold if alert.resolved_at and alert.told_at is None]
        Alert.objects.filter(pk__in=[alert.pk for alert in (*ended, *unheard_of)]).update(untold=False)
        if first or more or reminded or ended:
            schedule(Kind.MAIL, SEND_MAIL, SEND_CHANNELS)
            publish("alerts")
    return min([now + LOOK_SECONDS, *(silence.until for silence in silences)])


def post_endings(rule: Rule) -> None:
    """For alerts that are about to be deleted, so that no thread or incident is left open."""
    now, told = time.time(), current.alerts().filter(rule=rule, untold=True).exclude(told_at=None)
    told.filter(resolved_at=None).update(state=Alert.State.RESOLVED, resolved_at=now)
    _post_further("resolved", list(told.select_related("rule", "source")), {}, now)
    schedule(Kind.MAIL, SEND_MAIL, SEND_CHANNELS)


@transaction.atomic
def post_test(actor: str) -> list[Recipient]:
    """To everyone whom any rule would tell. Raises a Refusal if that is nobody."""
    everyone = {each for rule in (Rule(), *Rule.objects.all()) for each in recipients_of(rule)}
    everyone |= {Recipient(channel.name, channel.pk) for channel in Channel.objects.all()}
    if not everyone:
        raise Refusal("There is nobody to send it to. Set QUEUEWATCH_ALERT_TO, or add a channel.")
    for recipient in everyone:
        _post(Batch("test", recipient), [], wording.test(actor), time.time())
    schedule(Kind.MAIL, SEND_MAIL, SEND_CHANNELS)
    return sorted(everyone, key=lambda each: each.name)


def recipients_of(rule: Rule) -> list[Recipient]:
    channels = {*Channel.objects.filter(for_all_rules=True), *(rule.channels.all() if rule.pk else ())}
    return [
        *map(Recipient, rule.recipients or recipients.default()),
        *(Recipient(each.name, each.pk) for each in channels),
    ]


def _overdue(told: set[Alert], now: float) -> list[Alert]:
    """Those that nobody has acknowledged in time."""
    waits = {alert: now - (alert.told_at or 0) for alert in told if not alert.acknowledged_by}
    if max(waits.values(), default=0) < REMINDER_SECONDS:
        return []
    nearly_due = (alert for alert, waited in waits.items() if waited >= REMINDER_SECONDS - REMINDER_SLACK_SECONDS)
    return sorted(nearly_due, key=lambda alert: alert.pk)


def _has_more(alert: Alert, flow: Flow | None, now: float) -> bool:
    wait = FURTHER_NOTICE_SECONDS[min(alert.times_told, len(FURTHER_NOTICE_SECONDS)) - 1]
    has_grown = flow is not None and flow.deaths - alert.told_deaths > alert.above
    is_due = alert.resolved_at is not None or now - (alert.told_at or 0) >= wait  # Its end is the last chance.
    return alert.rule.metric == Metric.NEW_DEAD and has_grown and is_due


def _post_first(alerts: list[Alert], audiences: dict[Rule, list[Recipient]], news: dict[int, int], now: float) -> None:
    """To those who have yet to hear of them."""
    informed = set(Delivery.objects.filter(alerts__in=alerts).values_list("alerts", "recipient", "channel_id"))
    batches = defaultdict(list)
    for alert in alerts:
        for recipient in audiences[alert.rule]:
            if (alert.pk, *recipient) not in informed:
                batches[Batch("firing", recipient)].append(alert)
    _post_batches(batches, news, now)


def _post_further(event: str, alerts: list[Alert], news: dict[int, int], now: float) -> None:
    """To whoever was told first, in that thread, even if the rule has changed since."""
    by_id, batches = {alert.pk: alert for alert in alerts}, defaultdict(list)
    firsts = Delivery.objects.filter(alerts__in=list(by_id), in_reply_to="").order_by("alerts")
    for alert_id, name, channel_id, thread in firsts.values_list("alerts", "recipient", "channel_id", "message_id"):
        batches[Batch(event, Recipient(name, channel_id), thread)].append(by_id[alert_id])
    _post_batches(batches, news, now)


def _post_batches(batches: dict[Batch, list[Alert]], news: dict[int, int], now: float) -> None:
    for batch, included in batches.items():
        with_causes = recipients.may_see_causes(batch.recipient.name)
        _post(batch, included, wording.of(batch.event, included, news, with_causes=with_causes), now)


def _post(batch: Batch, alerts: list[Alert], message: wording.Message, now: float) -> None:
    still_firing = Alert.objects.filter(deliveries__message_id=batch.thread, resolved_at=None)
    delivery = Delivery.objects.create(
        **message._asdict(),
        channel_id=batch.recipient.channel_id,
        recipient=batch.recipient.name,
        event=batch.event,
        closes=batch.event == "resolved" and not still_firing.exists(),
        message_id=make_msgid(domain=urlsplit(settings.PUBLIC_URL).hostname or "localhost"),
        in_reply_to=batch.thread,
        created_at=now,
        due_at=now,
    )
    delivery.alerts.add(*alerts)
