"""Alerts and silences."""

import time
from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from ninja.errors import HttpError
from pydantic import BaseModel, Field

from dashboard.alerts import current, models, rules
from dashboard.alerts.forms import SilenceForm
from dashboard.api.access import OPERATOR, VIEWER, actor
from dashboard.api.errors import blaming
from dashboard.api.shapes import (
    ANY_CASE,
    Id,
    Input,
    Items,
    Paging,
    PathId,
    Time,
    Typed,
    attributes,
    cleaned,
    items,
    one_of,
    times,
)
from dashboard.queues import status
from dashboard.queues.models import Queue, Source

router = Router(tags=["Alerts"], auth=VIEWER)

State = Annotated[str, one_of(models.Alert.State.values), ANY_CASE]


class Alert(BaseModel):
    id: int
    state: State
    rule_id: int
    rule: str
    metric: models.Metric
    severity: models.Rule.Severity
    source_id: int
    source: str
    queue_id: int | None
    queue: str | None
    above: int = Field(description="The threshold that it crossed.")
    since: Time = Field(description="When the breach began.")
    fired_at: Time | None
    fired_with: str | None = Field(description="The value then, in words.")
    resolved_at: Time | None
    acknowledged_by: str | None
    silenced: bool


class Silence(BaseModel):
    id: int
    rule_id: int | None
    source_id: int | None
    queue_id: int | None
    until: Time
    reason: str
    actor: str


class NewSilence(Input):
    """Of one alert, or of the alerts that match all that is given of rule, source and queue."""

    alert_id: Id | None = None
    scope: Annotated[str, ANY_CASE] = Field("alert", description="With `alert_id`: that alert, its queue or its rule.")
    rule_id: Id | None = None
    source_id: Id | None = None
    queue_id: Id | None = None
    seconds: Typed = Field(examples=["2h"])
    reason: str


class AlertFilter(Paging):
    state: State | None = None
    rule_id: Id | None = None
    queue_id: Id | None = None


def _shown(alerts: list[models.Alert]) -> list[dict[str, Any]]:
    """Each rule, source and queue is loaded once, however many alerts share it."""
    silences, all_rules = list(current.silences(time.time())), models.Rule.objects.in_bulk()
    sources = {each.pk: each for each in status.all_sources()}
    names = dict(Queue.objects.filter(pk__in=[alert.queue_id or 0 for alert in alerts]).values_list("id", "name"))
    return [
        attributes(alert, "id", "state", "rule_id", "source_id", "queue_id", "above")
        | times(alert, "since", "fired_at", "resolved_at")
        | {
            "rule": rule.name,
            "metric": rule.metric,
            "severity": rule.severity,
            "source": source.name,
            "queue": names.get(alert.queue_id or 0),
            "fired_with": alert.fired_with or None,
            "acknowledged_by": alert.acknowledged_by or None,
            "silenced": current.is_silenced(alert, silences),
        }
        for alert in alerts
        if (rule := all_rules.get(alert.rule_id)) and (source := sources.get(alert.source_id))
    ]


def _silence(silence: models.Silence) -> dict[str, Any]:
    plain = attributes(silence, "id", "rule_id", "source_id", "queue_id", "reason", "actor")
    return plain | times(silence, "until")


@router.get("/alerts", response=Items[Alert])
def list_alerts(request: HttpRequest, asked: Query[AlertFilter]) -> Any:
    """Firing, then pending, then resolved, and the newest first."""
    found = current.alerts().filter(**asked.model_dump(exclude={"limit", "offset"}, exclude_none=True))
    return items(_shown(asked.cut(found)), found.count())


@router.get("/alerts/{alert_id}", response=Alert)
def get_alert(request: HttpRequest, alert_id: PathId) -> Any:
    return _shown([get_object_or_404(current.alerts(), pk=alert_id)])[0]


@router.post("/alerts/{alert_id}/acknowledge", response=Alert, auth=OPERATOR)
def acknowledge_alert(request: HttpRequest, alert_id: PathId) -> Any:
    """Stops its reminders."""
    if (alert := get_object_or_404(current.alerts(), pk=alert_id)).state != models.Alert.State.FIRING:
        raise HttpError(409, f"Only a firing alert can be acknowledged, and this one is {alert.state}.")
    rules.acknowledge(actor(request), alert)
    return get_alert(request, alert_id)


@router.get("/silences", response=Items[Silence])
def list_silences(request: HttpRequest, paging: Query[Paging]) -> Any:
    """Those in force, the first to end first."""
    return paging.of(current.silences(time.time()), _silence)


@router.post("/silences", response={201: Silence}, auth=OPERATOR)
def add_silence(request: HttpRequest, body: NewSilence) -> Any:
    """It may come before any alert, as for a deploy."""
    fields = cleaned(SilenceForm(body.model_dump()))
    if (body.alert_id is None) == (body.rule_id is body.source_id is body.queue_id is None):
        raise ValidationError({"alert_id": "Give either this, or any of rule_id, source_id and queue_id."})
    if body.alert_id is not None:
        with blaming("alert_id"):
            return _silence(
                rules.silence(actor(request), get_object_or_404(current.alerts(), pk=body.alert_id), **fields)
            )
    with blaming("rule_id"):
        rule = None if body.rule_id is None else get_object_or_404(models.Rule, pk=body.rule_id)
    with blaming("source_id"):
        source = None if body.source_id is None else get_object_or_404(Source, pk=body.source_id)
    with blaming("queue_id"):
        queue = None if body.queue_id is None else status.of_queue(body.queue_id)
        if queue and source not in (None, queue.source):
            raise ValueError("That queue is on another source.")
    return _silence(rules.silence_ahead(actor(request), rule, source, queue, fields["seconds"], fields["reason"]))


@router.delete("/silences/{silence_id}", response={204: None}, auth=OPERATOR)
def end_silence(request: HttpRequest, silence_id: PathId) -> None:
    rules.end_silence(actor(request), get_object_or_404(models.Silence, pk=silence_id))
