"""Adding and changing sources, and the collector that serves each."""

import threading
import time
from collections.abc import Mapping
from contextlib import closing

from django.db import transaction

from collectors import Spec, open_collector
from collectors.contract import BrokerError, Collector
from collectors.formats.secrets import mask
from dashboard import sealing
from dashboard.accounts.audit import audit
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from dashboard.live.topics import publish
from dashboard.queues.models import Source
from dashboard.refusals import Refusal

MAX_URL = 1000
MAX_NAME = 200
MAX_OPTIONS = 50_000  # Room to name a thousand queues.

_collectors: dict[int, tuple[object, Collector]] = {}
_lock = threading.Lock()


class SourceError(Refusal):
    """Its field is url, name or options."""


def draft(url: str, name: str = "", options: Mapping[str, str] | None = None) -> tuple[Source, Collector]:
    """A source that is not saved, and a collector for it."""
    url, name = url.strip(), " ".join(name.split())
    settings = " ".join(word for pair in (options or {}).items() for part in pair for word in part.split())
    for field, text, limit in (("url", url, MAX_URL), ("name", name, MAX_NAME), ("options", settings, MAX_OPTIONS)):
        if len(text) > limit or not text.isprintable():
            raise SourceError(f"The limit for a source's {field} is {limit:,} characters, all printable.", field)
    field = "url"
    try:
        spec = Spec.of(url, options)
        address, field = spec.address, "options" if options else "url"
        collector = open_collector(*spec)
    except ValueError as error:
        raise SourceError(str(error), field) from None
    name = mask(name)  # Everyone sees it, and it may be the URL pasted in the wrong place.
    chosen = {option: value for option, value in spec.options.items() if value}
    return Source(name=name or address[:MAX_NAME], address=address, options=chosen), collector


def try_out(url: str, options: Mapping[str, str] | None = None) -> int:
    """Connect and read, storing nothing. Gives the number of queues that a brief look finds."""
    _, collector = draft(url, "", options)
    with closing(collector):
        try:
            collector.discover()
            readings = collector.read()
        except BrokerError as error:
            raise SourceError(str(error), "url") from None
    if readings and all(reading.error for reading in readings):
        raise SourceError(readings[0].error, "url")
    return len(readings)


@transaction.atomic
def add(actor: str, url: str, name: str = "", options: Mapping[str, str] | None = None) -> Source:
    """Adding an address again updates its source, so a new password keeps the history."""
    new, _ = draft(url, name, options)
    if source := Source.objects.filter(address=new.address).first():
        return update(actor, source, url, name or source.name, source.options | dict(options or {}) | new.options)
    return _save(actor, new, url)


@transaction.atomic
def update(actor: str, source: Source, url: str, name: str, options: Mapping[str, str]) -> Source:
    """Replace its settings. An empty URL keeps the old one."""
    url = url.strip() or url_of(source)
    new, _ = draft(url, name, options)
    source.refresh_from_db()
    if new.address != source.address:
        source.memory = {}  # It is about another server's queues.
    source.name, source.address, source.options = new.name, new.address, new.options
    return _save(actor, source, url)


def _save(actor: str, source: Source, url: str) -> Source:
    others = Source.objects.exclude(pk=source.pk)
    if others.filter(name__iexact=source.name).exists():
        raise SourceError(f"Another source is already called “{source.name}”.", "name")
    if twin := others.filter(address=source.address).first():
        raise SourceError(f"The source “{twin.name}” already has this address.", "url")
    audit(
        actor,
        "source updated" if source.pk else "source added",
        source.name,
        address=source.address,
        options=shown_options(source),
    )
    source.sealed_url, source.wanted_at = sealing.seal(Spec.of(url).url), time.time()
    source.save()
    schedule(Kind.SAMPLE, source.pk)
    publish("queues")
    return source


def shown_options(source: Source) -> dict[str, str]:
    """Masked, in case one is a URL with a password."""
    return {name: mask(f"{name}={value}").partition("=")[2] for name, value in source.options.items()}


def url_of(source: Source) -> str:
    if (url := sealing.unseal(source.sealed_url)) is None:
        raise SourceError("Its URL was saved under another secret key. Restore that key, or give the URL again.")
    return url


def collector_for(source: Source) -> Collector:
    """This process's collector for the source. It lasts until the source's settings change."""
    settings = (source.sealed_url, source.options)
    with _lock:
        if source.pk not in _collectors or _collectors[source.pk][0] != settings:
            try:
                _collectors[source.pk] = (settings, open_collector(url_of(source), source.options, source.memory))
            except (SourceError, ValueError) as error:  # An option may name a file that this machine lacks.
                raise BrokerError(str(error), permanent=True) from None
        return _collectors[source.pk][1]


def forget_collector(source_id: int) -> None:
    """The next one starts from the stored memory. This one stays open, as an operation may be using it."""
    with _lock:
        _collectors.pop(source_id, None)


def close_collector(source_id: int) -> None:
    with _lock:
        if entry := _collectors.pop(source_id, None):
            entry[1].close()
