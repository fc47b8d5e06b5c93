"""Sends what is in the outbox, oldest first, and keeps trying."""

import smtplib
import time
from contextlib import suppress
from email.utils import formatdate

from django.conf import settings
from django.core.mail import EmailMultiAlternatives, get_connection
from django.core.mail.backends.base import BaseEmailBackend
from django.db.models import Min

from dashboard.alerts import recipients
from dashboard.alerts.models import Mail, Rule
from dashboard.jobs.lease import Lease
from dashboard.live.hub import publish

FIRST_RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 60
GIVE_UP_SECONDS = 3 * 86400
RECENT_MAILS = 200
NOT_CONFIGURED = "No mail server is set. Start Queuewatch with QUEUEWATCH_EMAIL_URL=smtp://HOST:PORT."


def deliver(lease: Lease) -> float | None:
    waiting = Mail.objects.filter(due_at__isnull=False).order_by("id")
    server = get_connection()
    held_up: set[str] = set()  # A recipient's mails keep their order, so "resolved" never comes before "firing".
    outage = "" if settings.EMAIL_HOST else NOT_CONFIGURED
    try:
        for mail in waiting:
            if mail.recipient in held_up:
                continue
            if (mail.due_at or 0) > time.time():
                held_up.add(mail.recipient)
                continue
            lease.check()
            # Without a server, a mail is not kept: setting one weeks later should not send weeks of old news.
            error, permanent = outage, outage == NOT_CONFIGURED
            try:
                if not outage:
                    _send(server, mail)
            except (smtplib.SMTPRecipientsRefused, ValueError) as refusal:
                error = f"The mail could not be addressed to {mail.recipient}: {refusal}"
                codes = [code for code, _ in getattr(refusal, "recipients", {}).values()]
                permanent = all(code >= 500 for code in codes)
            except smtplib.SMTPDataError as refusal:
                error, permanent = f"The mail to {mail.recipient} was refused: {refusal}", refusal.smtp_code >= 500
            except OSError as failure:
                error = outage = f"{settings.EMAIL_HOST}:{settings.EMAIL_PORT}: {failure}"
            _note(lease, mail, error, permanent=permanent)
            if mail.due_at is not None:
                held_up.add(mail.recipient)
    finally:
        with suppress(OSError):
            server.close()
    firsts = waiting.order_by().values("recipient").annotate(first=Min("id")).values("first")
    due_at: float | None = Mail.objects.filter(id__in=firsts).aggregate(at=Min("due_at"))["at"]
    return due_at


def problem() -> str:
    """Why an alert would reach nobody, if there is a reason."""
    rules = list(Rule.objects.values_list("recipients", flat=True))
    if rules and not settings.EMAIL_HOST:
        return NOT_CONFIGURED
    if not all(rules) and not recipients.default():
        return "A rule has no recipient. Name one in the rule, or set QUEUEWATCH_ALERT_TO."
    recent = Mail.objects.order_by("-id").values_list("recipient", "error")[:RECENT_MAILS]
    latest = dict(reversed(recent))
    waiting = Mail.objects.filter(due_at__isnull=False).exclude(error="").values_list("error", flat=True).first()
    in_use = {*recipients.default(), *(recipient for each in rules for recipient in each)}
    refused = (error for recipient, error in latest.items() if recipient in in_use and error != NOT_CONFIGURED)
    return waiting or next(filter(None, refused), "")


def _send(server: BaseEmailBackend, mail: Mail) -> None:
    headers = {"Message-ID": mail.message_id, "Date": formatdate(mail.created_at), "Auto-Submitted": "auto-generated"}
    if mail.in_reply_to:
        headers |= {"In-Reply-To": mail.in_reply_to, "References": mail.in_reply_to}
    message = EmailMultiAlternatives(mail.subject, mail.text, to=[mail.recipient], headers=headers)
    message.attach_alternative(mail.html, "text/html")
    server.open()
    server.send_messages([message])


def _note(lease: Lease, mail: Mail, error: str, *, permanent: bool) -> None:
    now = time.time()
    mail.attempts, mail.error, mail.due_at = mail.attempts + 1, error, None
    if not error:
        mail.sent_at = now
    elif not permanent and now - mail.created_at < GIVE_UP_SECONDS:
        mail.due_at = now + min(FIRST_RETRY_SECONDS * 2 ** min(mail.attempts - 1, 10), LONGEST_RETRY_SECONDS)
    with lease.writing():
        mail.save(update_fields=["attempts", "error", "due_at", "sent_at"])
        publish("alerts")
