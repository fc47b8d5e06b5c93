"""Sends what is in the outbox, oldest first, and keeps trying."""

import time
from collections.abc import Callable

from django.conf import settings
from django.db.models import Min, QuerySet

from dashboard.alerts import recipients
from dashboard.alerts.mailer import NOT_CONFIGURED, Failure
from dashboard.alerts.models import Channel, Delivery, Rule
from dashboard.jobs.lease import Lease
from dashboard.live.topics import publish

FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 60
GIVE_UP_SECONDS = 3 * 86400
STALLED_SECONDS = 300
RECENT = 200


def waiting() -> QuerySet[Delivery]:
    return Delivery.objects.filter(due_at__isnull=False).order_by("id")


def deliver(lease: Lease, deliveries: QuerySet[Delivery], send: Callable[[Delivery], Failure | None]) -> float | None:
    held_up: set[str] = set()  # A recipient's messages keep their order, so "resolved" never comes before "firing".
    for delivery in deliveries.select_related("channel"):
        # No retry is ever further off than that, unless the clock has been set back.
        is_waiting = 0 < (delivery.due_at or 0) - time.time() <= LONGEST_RETRY_SECONDS
        if delivery.recipient not in held_up and not is_waiting:
            lease.check()
            _note(lease, delivery, send(delivery))
        if delivery.due_at is not None:
            held_up.add(delivery.recipient)
    firsts = deliveries.order_by().values("recipient").annotate(first=Min("id")).values("first")
    due_at: float | None = Delivery.objects.filter(id__in=firsts).aggregate(at=Min("due_at"))["at"]
    return due_at


def has_stalled() -> bool:
    return waiting().filter(created_at__lt=time.time() - STALLED_SECONDS).exists()


def problem() -> str:
    """Why an alert would not reach someone, if there is a reason."""
    if error := waiting().exclude(error="").values_list("error", flat=True).first():
        return error
    rules = list(Rule.objects.values_list("recipients", flat=True))
    if not rules:
        return ""
    if not settings.EMAIL_HOST:
        by_channel_alone = not any(rules) and Channel.objects.filter(for_all_rules=True).exists()
        return "" if by_channel_alone else NOT_CONFIGURED
    if not (default := recipients.default()) and not all(rules):
        return "A rule has no recipient. Name one in the rule, or set QUEUEWATCH_ALERT_TO."
    latest = dict(reversed(Delivery.objects.order_by("-id").values_list("recipient", "error")[:RECENT]))
    in_use = {*default, *(recipient for each in rules for recipient in each)}
    # That this process has a mail server says nothing of the workers, which send the mail.
    passed = ("",) if settings.REDIS_URL else ("", NOT_CONFIGURED)
    return next((error for name, error in latest.items() if name in in_use and error not in passed), "")


def _note(lease: Lease, delivery: Delivery, failure: Failure | None) -> None:
    now, delivery.attempts, delivery.due_at = time.time(), delivery.attempts + 1, None
    if not failure:
        delivery.sent_at = now
    elif not failure.permanent and delivery.event != "test" and now - delivery.created_at < GIVE_UP_SECONDS:
        delivery.due_at = now + min(FIRST_RETRY_SECONDS * 2 ** min(delivery.attempts - 1, 10), LONGEST_RETRY_SECONDS)
    with lease.writing():
        outcome = {name: getattr(delivery, name) for name in ("attempts", "due_at", "sent_at")}
        Delivery.objects.filter(pk=delivery.pk).update(error=failure.reason if failure else "", **outcome)
        publish("alerts")
