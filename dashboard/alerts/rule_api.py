"""Rules, read by the same form as on their page."""

from typing import Annotated, Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import BaseModel, BeforeValidator, Field

from dashboard import display
from dashboard.alerts import backtest, models, rules
from dashboard.alerts.forms import RuleForm, parse_level
from dashboard.alerts.recipients import MAX_RECIPIENTS
from dashboard.api.access import ADMIN, VIEWER, actor
from dashboard.api.errors import blaming
from dashboard.api.shapes import (
    ANY_CASE,
    Id,
    Input,
    Items,
    Listed,
    Paging,
    PathId,
    Time,
    Typed,
    attributes,
    cleaned,
    one_of,
)
from dashboard.queues import status

router = Router(tags=["Rules"], auth=ADMIN)

Metric = Annotated[models.Metric, ANY_CASE]
Recipients = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Rule(BaseModel):
    id: int
    name: str
    queues: str
    sources: str
    kind: str
    sure_queues_only: bool
    metric: models.Metric
    above: int
    clear_below: int | None
    for_seconds: int
    severity: models.Rule.Severity
    recipients: list[str]
    channels: list[int]
    runbook_url: str


class RuleChange(Input):
    id: Id | None = Field(None, description="Ignored, so that an answer can be sent back.")
    name: str | None = None
    queues: Listed | None = Field(None, description="Globs on the name, parted by commas. By default, `*`.")
    sources: Listed | None = None
    kind: Annotated[str | None, ANY_CASE] = None
    sure_queues_only: bool = Field(False, description="Skips lists that nothing shows to be queues.")
    metric: Metric | None = None
    above: Typed | None = Field(None, description="It fires strictly above this count, or these seconds.")
    clear_below: Typed | None = None
    for_seconds: Typed | None = Field(None, description="How long a breach must last.")
    severity: Annotated[models.Rule.Severity | None, ANY_CASE] = None
    recipients: Recipients | None = Field(None, max_length=MAX_RECIPIENTS, description="In place of the default ones.")
    channels: list[Id] = Field([], max_length=MAX_RECIPIENTS, description="Besides those that are for every rule.")
    runbook_url: str | None = None


class NewRule(RuleChange):
    name: str
    metric: Metric


class RuleToTry(RuleChange):
    id: Id | None = Field(None, description="A saved rule, whose queues' own thresholds then apply.")
    metric: Metric
    range: Annotated[str, one_of(backtest.RANGES), ANY_CASE] = backtest.DEFAULT_RANGE


class Firing(BaseModel):
    queue_id: int
    start: Time
    end: Time | None


class TryOut(BaseModel):
    queue_ids: list[int] = Field(description="The queues that it covers, the deepest first.")
    source_ids: list[int]
    tried: int = Field(description="How many of those queues it was tried on. Some metrics have no history.")
    firings: list[Firing]


class Override(BaseModel):
    queue_id: int
    above: int


class NewOverride(Input):
    above: Typed


def _shown(rule: models.Rule) -> dict[str, Any]:
    return attributes(rule, *Rule.model_fields) | {"channels": [channel.pk for channel in rule.channels.all()]}


def _fields(given: dict[str, Any], rule: models.Rule) -> dict[str, Any]:
    form = RuleForm(given | {"recipients": ", ".join(given["recipients"] or ())}, rule)
    if given["channels"] and "channels" not in form.fields:
        raise ValidationError({"channels": "There is no channel to choose. Those for every rule need no choosing."})
    return cleaned(form)


def _save(request: HttpRequest, rule: models.Rule, given: dict[str, Any]) -> dict[str, Any]:
    return _shown(rules.save(actor(request), rule, _fields(given, rule)))


@router.get("/rules", response=Items[Rule], auth=VIEWER)
def list_rules(request: HttpRequest, paging: Query[Paging]) -> Any:
    return paging.of(models.Rule.objects.prefetch_related("channels").order_by("id"), _shown)


@router.post("/rules", response={201: Rule})
def add_rule(request: HttpRequest, body: NewRule) -> Any:
    return _save(request, models.Rule(), body.model_dump(mode="json"))


@router.post("/rules/try", response=TryOut)
def try_rule(request: HttpRequest, body: RuleToTry) -> Any:
    """What it would cover, and when it would have fired. Nothing is saved."""
    fields = _fields(body.model_dump(mode="json") | {"name": "Untitled", "channels": []}, models.Rule())
    found = backtest.try_out(body.id, fields, backtest.RANGES[body.range])
    return {
        "queue_ids": [queue.id for queue in found.matches],
        "source_ids": [source.pk for source in found.sources],
        "tried": found.tried,
        "firings": [
            {"queue_id": queue.id, "start": display.rfc3339(start), "end": display.rfc3339(end)}
            for start, end, queue in found.periods
        ],
    }


@router.get("/rules/{rule_id}", response=Rule, auth=VIEWER)
def get_rule(request: HttpRequest, rule_id: PathId) -> Any:
    return _shown(get_object_or_404(models.Rule, pk=rule_id))


@router.put("/rules/{rule_id}", response=Rule)
def replace_rule(request: HttpRequest, rule_id: PathId, body: NewRule) -> Any:
    return _save(request, get_object_or_404(models.Rule, pk=rule_id), body.model_dump(mode="json"))


@router.patch("/rules/{rule_id}", response=Rule)
def change_rule(request: HttpRequest, rule_id: PathId, body: RuleChange) -> Any:
    """Only the fields that are given."""
    rule = get_object_or_404(models.Rule, pk=rule_id)
    return _save(request, rule, _shown(rule) | body.model_dump(mode="json", exclude_unset=True))


@router.delete("/rules/{rule_id}", response={204: None})
def delete_rule(request: HttpRequest, rule_id: PathId) -> None:
    rules.delete(actor(request), get_object_or_404(models.Rule, pk=rule_id))


@router.get("/rules/{rule_id}/overrides", response=Items[Override], auth=VIEWER)
def list_overrides(request: HttpRequest, rule_id: PathId, paging: Query[Paging]) -> Any:
    """The queues that have a threshold of their own."""
    found = get_object_or_404(models.Rule, pk=rule_id).override_set.order_by("queue_id")
    return paging.of(found, lambda override: attributes(override, "queue_id", "above"))


@router.put("/rules/{rule_id}/overrides/{queue_id}", response=Override)
def set_override(request: HttpRequest, rule_id: PathId, queue_id: PathId, body: NewOverride) -> Any:
    rule, queue = get_object_or_404(models.Rule, pk=rule_id), status.of_queue(queue_id)
    with blaming("above"):
        above = parse_level(rule.metric, body.above)
    rules.override(actor(request), rule, queue, above)
    return {"queue_id": queue_id, "above": above}


@router.delete("/rules/{rule_id}/overrides/{queue_id}", response={204: None})
def remove_override(request: HttpRequest, rule_id: PathId, queue_id: PathId) -> None:
    rules.override(actor(request), get_object_or_404(models.Rule, pk=rule_id), status.of_queue(queue_id), None)
