"""Adding and removing sources, and the collector that serves each."""

import base64
import threading
from collections.abc import Mapping
from contextlib import closing

from cryptography.fernet import Fernet, InvalidToken
from django.db import transaction
from django.utils.crypto import salted_hmac

from collectors import collector_class, open_collector, tidy_url
from collectors.contract import BrokerError, Collector
from dashboard.accounts.audit import audit
from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import schedule
from dashboard.live.hub import publish
from dashboard.queues.models import Queue, Source

MAX_URL = 1000
MAX_NAME = 200

_collectors: dict[int, tuple[object, Collector]] = {}
_lock = threading.Lock()


class SourceError(Exception):
    """Worded for the user."""


def draft(url: str, name: str = "", options: Mapping[str, str] | None = None) -> tuple[Source, Collector]:
    """A source that is not saved, and a collector for it."""
    url, name = tidy_url(url), " ".join(name.split())
    if len(url) > MAX_URL or len(name) > MAX_NAME:
        raise SourceError(f"A source's URL is limited to {MAX_URL:,} characters, and its name to {MAX_NAME}.")
    if not (url + name).isprintable():
        raise SourceError("The URL or the name has a character that cannot be printed.")
    try:
        collector = open_collector(url, options)
        address = collector_class(url).address(url)
    except ValueError as error:
        raise SourceError(str(error)) from None
    return Source(name=name or address[:MAX_NAME], address=address, options=dict(options or {})), collector


def test(url: str) -> None:
    _, collector = draft(url)
    with closing(collector):
        try:
            collector.discover()
        except BrokerError as error:
            raise SourceError(str(error)) from None


@transaction.atomic
def add(actor: str, url: str, name: str = "", options: Mapping[str, str] | None = None) -> Source:
    """Adding an address again updates its source, so a new password keeps the history."""
    new, _ = draft(url, name, options)
    source = Source.objects.filter(address=new.address).first() or new
    source.name = new.name if name.strip() else source.name
    source.options = source.options | new.options
    if Source.objects.filter(name__iexact=source.name).exclude(pk=source.pk).exists():
        raise SourceError(f"Another source is already called “{source.name}”.")
    audit(actor, "source updated" if source.pk else "source added", source.name, address=source.address)
    source.sealed_url = _cipher().encrypt(tidy_url(url).encode()).decode()
    source.save()
    schedule(Kind.SAMPLE, source.pk)
    publish("queues")
    return source


@transaction.atomic
def remove(actor: str, source: Source) -> None:
    queues = Queue.objects.filter(source=source)
    if held := sum(queues.values_list("held", flat=True)):
        raise SourceError(f"Queuewatch holds the only copy of {held:,} of its letters. Redrive or purge them first.")
    if queues.filter(operation__state="running").exists():
        raise SourceError("An operation is running on one of its DLQs. Cancel it, or let it finish.")
    audit(actor, "source removed", source.name, address=source.address)
    Job.objects.filter(kind=Kind.DLQ, target__in=queues.values("id")).delete()
    schedule(Kind.SAMPLE, source.pk)  # Its runner finds it gone, and closes the connection.
    source.delete()
    publish("queues")


def collector_for(source: Source) -> Collector:
    """This process's collector for the source. It lasts until the source's settings change."""
    settings = (source.sealed_url, source.options)
    with _lock:
        if source.pk not in _collectors or _collectors[source.pk][0] != settings:
            try:
                url = _cipher().decrypt(source.sealed_url).decode()
            except InvalidToken:
                raise BrokerError(
                    "Its URL was saved under another secret key. Restore that key, or add the URL again.",
                    permanent=True,
                ) from None
            _collectors[source.pk] = (settings, open_collector(url, source.options, source.memory))
        return _collectors[source.pk][1]


def close_collector(source_id: int) -> None:
    with _lock:
        if entry := _collectors.pop(source_id, None):
            entry[1].close()


def _cipher() -> Fernet:
    """URLs carry passwords, so a copy of the database alone must not give them away."""
    return Fernet(base64.urlsafe_b64encode(salted_hmac("queuewatch.source", "url", algorithm="sha256").digest()))
