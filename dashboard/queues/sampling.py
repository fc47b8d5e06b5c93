"""Takes a source's sample when one is due, and stores what changed."""

import logging
import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from django.db import transaction

from collectors.contract import BrokerError, Collector, Pace, Reading
from dashboard.jobs.lease import Lease, LeaseLost
from dashboard.jobs.models import Kind
from dashboard.jobs.schedule import schedule
from dashboard.queues import history, rows, sources
from dashboard.queues.models import Gap, Queue, Source
from dashboard.queues.rows import Row

WATCH_SECONDS = 10  # How long a page counts as open after it last said so.
RETRY_SECONDS = 5  # After a failure, if the source's own pace is slower.

log = logging.getLogger(__name__)

_saved_memory: WeakKeyDictionary[Collector, Mapping[str, Any]] = WeakKeyDictionary()


class Sampled(NamedTuple):
    due_at: float | None
    source: Source | None = None  # None if no sample was due.
    changed: Collection[Row] = ()


@transaction.atomic
def request_sample(*source_ids: int) -> None:
    """Ask for a full sample that starts after this call, whatever the pace."""
    Source.objects.filter(pk__in=source_ids).update(wanted_at=time.time())
    schedule(Kind.SAMPLE, *source_ids)


@transaction.atomic
def watch_sources() -> None:
    now = time.time()
    schedule(Kind.SAMPLE, *Source.objects.filter(watched_until__lt=now).values_list("id", flat=True))
    Source.objects.update(watched_until=now + WATCH_SECONDS)


@transaction.atomic
def watch_queue(queue_id: int) -> None:
    now, queue = time.time(), Queue.objects.filter(pk=queue_id)
    schedule(Kind.SAMPLE, *queue.filter(watched_until__lt=now).values_list("source_id", flat=True))
    queue.update(watched_until=now + WATCH_SECONDS)


def sample(lease: Lease) -> Sampled:
    source = Source.objects.defer("memory").filter(pk=lease.target).first()
    if not source:
        sources.close_collector(lease.target)
        return Sampled(None)
    started = time.time()
    focus = {bytes(key) for key in source.queue_set.filter(watched_until__gt=started).values_list("key", flat=True)}
    try:
        collector = sources.collector_for(source)
        full_at = _next_full(source, collector.pace(), started)
        if full_at <= started:
            only = None
            source.discovered = collector.discover()
        elif focus and not source.error and collector.pace().focused < collector.pace().watched:
            only = focus
        else:
            return Sampled(full_at)
        readings = collector.read(only)
    except Exception as error:
        if not isinstance(error, BrokerError):
            log.exception("Could not sample %s.", source.name)
        source.attempted_at = started
        source.error = str(error) if isinstance(error, BrokerError) else "Sampling failed. The server's log says why."
        with lease.writing():
            Source.objects.filter(pk=source.pk).update(attempted_at=started, error=source.error)
        return Sampled(time.time() + min(source.interval or RETRY_SECONDS, RETRY_SECONDS), source)
    changed = _store(lease, source, collector, readings, started, partial=only is not None)
    pace = collector.pace()
    due_at = _next_full(source, pace, started)
    return Sampled(min(due_at, started + pace.focused) if focus else due_at, source, changed)


def _next_full(source: Source, pace: Pace, now: float) -> float:
    last = source.attempted_at
    if last is None or source.error or source.wanted_at > last or last > now:
        return now
    return last + (pace.watched if source.watched_until > now or not source.discovered else pace.idle)


def _store(
    lease: Lease, source: Source, collector: Collector, readings: list[Reading], started: float, *, partial: bool
) -> list[Row]:
    now, previous_at = time.time(), source.sampled_at
    after_gap = previous_at is not None and (bool(source.error) or source.is_stale(started))
    known = rows.load(source)
    with lease.writing():
        if not Source.objects.filter(pk=source.pk).exists():  # Removed meanwhile.
            raise LeaseLost
        held = dict(source.queue_set.filter(held__gt=0).values_list("id", "held"))
        changes = _changes(known, readings, held, previous_at, now if partial else None)
        fields: dict[str, Any] = {}
        if changes:
            fields["revision"] = source.revision = source.revision + 1
        saved = rows.save(source, [after for _, after in changes])
        history.record(
            zip([before for before, _ in changes], saved, strict=True), None if after_gap else previous_at, now
        )
        if not partial:
            if after_gap:
                Gap.objects.create(source=source, start=previous_at or now, end=now)
            fields.update(sampled_at=now, attempted_at=started, sample_seconds=now - started, error="")
            fields.update(interval=collector.pace().idle, discovered=source.discovered)
        if (memory := collector.memory()) != _saved_memory.get(collector):
            fields["memory"] = memory
        Source.objects.filter(pk=source.pk).update(**fields)
    _saved_memory[collector] = memory
    for name, value in fields.items():
        setattr(source, name, value)
    return saved


def _changes(
    known: Mapping[rows.Identity, Row],
    readings: list[Reading],
    held: Mapping[int, int],
    previous_at: float | None,
    partial_at: float | None,
) -> list[tuple[Row | None, Row]]:
    """(before, after) for each row that differs. A full sample also retires the queues that it lacks."""
    changes: list[tuple[Row | None, Row]] = []
    unseen = dict(known)
    for reading in readings:
        before = unseen.pop((reading.queue.key, reading.queue.group), None)
        if before is None:
            changes.append((None, Row.of(reading)))
            continue
        read_at = (before.read_at or previous_at) if reading.error else partial_at
        if (after := Row.of(reading, before.id, held.get(before.id, 0), read_at)) != before:
            changes.append((before, after))
    for before in unseen.values() if partial_at is None else ():
        if before.id in held:  # Its letters must stay in sight, although their DLQ has been deleted.
            after = Row.of(Reading(before.reading.queue, depth=0), before.id, held[before.id])
        else:
            after = before._replace(retired=True, read_at=before.read_at or previous_at)
        if after != before:
            changes.append((before, after))
    return changes
