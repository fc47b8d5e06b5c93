"""Slack, PagerDuty, webhooks and the like, through Apprise. Their URLs are secrets, and are never shown again."""

from typing import Any

from django.db import transaction

from dashboard import sealing
from dashboard.accounts.audit import audit
from dashboard.alerts.mailer import Failure
from dashboard.alerts.models import Channel, Delivery
from dashboard.refusals import Refusal


@transaction.atomic
def add(actor: str, name: str, url: str, *, for_all_rules: bool) -> Channel:
    if not (service := _service(url)):
        raise Refusal(
            "Apprise does not know this URL. It takes such as slack://…, pagerduty://… and jsons://HOST/PATH.", "url"
        )
    if Channel.objects.filter(name__iexact=name).exists():
        raise Refusal(f"There is already a channel called “{name}”.", "name")
    audit(actor, "channel added", name, service=str(service.service_name))
    return Channel.objects.create(
        name=name, service=service.service_name, sealed_url=sealing.seal(url), for_all_rules=for_all_rules
    )


@transaction.atomic
def remove(actor: str, channel: Channel) -> None:
    audit(actor, "channel removed", channel.name)
    channel.delete()


def send(delivery: Delivery) -> Failure | None:
    import apprise  # Here, as it is slow to load and most installations have no channel.

    assert delivery.channel
    if not (service := _service(sealing.unseal(delivery.channel.sealed_url) or "")):
        return Failure(f"The URL of {delivery.recipient} cannot be read with this secret key. Add it again.")
    is_over = delivery.event == "resolved"
    if hasattr(service, "dedup"):  # A pager, where a thread is one incident that only its last alert's end may close.
        if is_over and not delivery.closes:
            return None
        service.action, service.dedup = "map", (delivery.in_reply_to or delivery.message_id).strip("<>")
    kind = "success" if is_over else "info" if delivery.event == "test" else "failure"
    sent = apprise.Apprise(service).notify(delivery.text, delivery.subject, kind, apprise.NotifyFormat.TEXT)
    return (
        None
        if sent
        else Failure(f"{delivery.recipient} ({delivery.channel.service}) could not be reached, or refused the message.")
    )


def _service(url: str) -> Any:
    import apprise

    return apprise.Apprise.instantiate(url)
