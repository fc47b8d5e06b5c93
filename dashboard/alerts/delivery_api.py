"""Where alerts go, and whether they get there. A channel's URL goes in and never comes out."""

from typing import Any

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja import Query, Router
from pydantic import BaseModel, Field

from dashboard.alerts import channels, models, notices
from dashboard.alerts.forms import ChannelForm
from dashboard.api.access import ADMIN, actor
from dashboard.api.shapes import Input, Items, Paging, PathId, Time, attributes, cleaned, times

router = Router(tags=["Delivery"], auth=ADMIN)


class Channel(BaseModel):
    id: int
    name: str
    service: str
    for_all_rules: bool


class NewChannel(Input):
    name: str
    url: str = Field(description="An Apprise URL.")
    for_all_rules: bool = True


class Delivery(BaseModel):
    id: int
    recipient: str
    event: str
    subject: str
    attempts: int
    created_at: Time
    due_at: Time | None = Field(description="Null once it is sent or given up.")
    sent_at: Time | None
    error: str | None


class Told(BaseModel):
    recipients: list[str]


def _channel(channel: models.Channel) -> dict[str, Any]:
    return attributes(channel, "id", "name", "for_all_rules") | {"service": str(channel.service)}


def _delivery(delivery: models.Delivery) -> dict[str, Any]:
    when = times(delivery, "created_at", "due_at", "sent_at")
    return attributes(delivery, *Delivery.model_fields) | when | {"error": delivery.error or None}


@router.get("/channels", response=Items[Channel])
def list_channels(request: HttpRequest, paging: Query[Paging]) -> Any:
    return paging.of(models.Channel.objects.order_by("name"), _channel)


@router.post("/channels", response={201: Channel})
def add_channel(request: HttpRequest, body: NewChannel) -> Any:
    fields = cleaned(ChannelForm(body.model_dump()))
    return _channel(channels.add(actor(request), **fields))


@router.delete("/channels/{channel_id}", response={204: None})
def remove_channel(request: HttpRequest, channel_id: PathId) -> None:
    channels.remove(actor(request), get_object_or_404(models.Channel, pk=channel_id))


@router.get("/deliveries", response=Items[Delivery])
def list_deliveries(request: HttpRequest, paging: Query[Paging]) -> Any:
    """Newest first."""
    return paging.of(models.Delivery.objects.defer("text", "html").order_by("-id"), _delivery)


@router.post("/deliveries/test", response={202: Told})
def send_test(request: HttpRequest) -> Any:
    """To every recipient and channel. The list of deliveries shows the outcome."""
    return {"recipients": [each.name for each in notices.post_test(actor(request))]}
