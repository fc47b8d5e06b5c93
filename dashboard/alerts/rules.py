from collections.abc import Mapping
from typing import Any

from django.db import transaction

from dashboard.accounts.audit import audit
from dashboard.alerts.models import Alert, Rule
from dashboard.live.hub import publish


@transaction.atomic
def save(actor: str, rule: Rule, fields: Mapping[str, Any]) -> Rule:
    """The next sample of each source applies it."""
    if rule.pk and fields.get("metric", rule.metric) != rule.metric:
        Alert.objects.filter(rule=rule).delete()  # They were about something else.
    audit(actor, "rule changed" if rule.pk else "rule added", fields.get("name", rule.name), **fields)
    for name, value in fields.items():
        setattr(rule, name, value)
    rule.save()
    publish("alerts")
    return rule


@transaction.atomic
def delete(actor: str, rule: Rule) -> None:
    audit(actor, "rule deleted", rule.name)
    rule.delete()
    publish("alerts")
