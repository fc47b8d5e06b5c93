"""Words the mail for an alert that fired or resolved, and puts it in the outbox."""

import time
from email.utils import make_msgid
from urllib.parse import urlsplit

from django.conf import settings
from django.template.loader import render_to_string
from django.urls import reverse

from dashboard import display
from dashboard.alerts import recipients
from dashboard.alerts.models import Alert, Mail, Metric
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from dashboard.queues.status import Status

MAX_SUBJECT = 250


def value_text(queue: Status, metric: str) -> str:
    return display.count(queue.dead) if metric == Metric.DEAD else str(getattr(queue, f"{metric}_text"))


def post(alert: Alert, queue: Status, *, watched: bool) -> None:
    rule, now = alert.rule, time.time()
    context = {
        "alert": alert,
        "rule": rule,
        "queue": queue,
        "watched": watched,
        "firing": alert.state == Alert.State.FIRING,
        "value": value_text(queue, rule.metric),
        "lasted": (alert.resolved_at or now) - alert.since,
        "link": settings.PUBLIC_URL + reverse("letters" if queue.info.is_dlq else "queue", args=[queue.id]),
    }
    subject = " ".join(render_to_string("email/alert_subject.txt", context).split())[:MAX_SUBJECT]
    text, html = render_to_string("email/alert.txt", context), render_to_string("email/alert.html", context)
    # Whoever was told that it fired is told that it ended, even if the rule has changed since.
    told = dict(alert.mail_set.values_list("recipient", "message_id"))
    domain = urlsplit(settings.PUBLIC_URL).hostname or "localhost"
    Mail.objects.bulk_create(
        Mail(
            alert=alert,
            recipient=recipient,
            subject=subject,
            text=text,
            html=html,
            message_id=make_msgid(domain=domain),
            in_reply_to=told.get(recipient, ""),
            created_at=now,
            due_at=now,
        )
        for recipient in told or rule.recipients or recipients.default()
    )
    schedule(Kind.MAIL, 0)
