"""Current readings in the database, and each process's copy of them, which reloads only the rows that changed."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson

from collectors.contract import QueueInfo, Reading
from dashboard import sql
from dashboard.queues.models import Queue, Source
from dashboard.queues.trend import Anchor

_INFO = len(QueueInfo._fields)
_COLUMNS = (*QueueInfo._fields, *Reading._fields[1:], "dead", "read_at", "retired", "anchors")
_TUPLES = (_COLUMNS.index("findings"), _COLUMNS.index("lower_bounds"))
_JOINER = "\x1e"

Identity = tuple[bytes, bytes]


class Row(NamedTuple):
    id: int  # 0 until it is stored.
    reading: Reading
    dead: int | None = None
    read_at: float | None = None
    retired: bool = False
    anchors: tuple[Anchor, ...] = ()

    @classmethod
    def of(
        cls,
        reading: Reading,
        queue_id: int = 0,
        held: int = 0,
        read_at: float | None = None,
        anchors: tuple[Anchor, ...] = (),
    ) -> "Row":
        dead = None
        if reading.queue.is_dlq and reading.depth is not None:
            # In every state, so that our own scan, which hides messages, never changes the figure.
            dead = reading.depth + (reading.in_flight or 0) + (reading.scheduled or 0) + held
        return cls(queue_id, reading, dead, read_at, False, anchors)


_copies: dict[int, tuple[float, int, dict[Identity, Row]]] = {}  # source id → its creation time, revision, rows
_lock = threading.Lock()


def load(source: Source) -> Mapping[Identity, Row]:
    """The source's rows, at least as new as its revision. Not for use after a write that may yet roll back."""
    with _lock:
        created_at, revision, rows = _copies.get(source.pk, (None, 0, {}))
        if created_at != source.created_at:
            revision, rows = 0, {}
        if revision < source.revision:
            changed = Queue.objects.filter(source=source, revision__gt=revision).values_list(*_COLUMNS, "id")
            rows = rows | {values[:2]: _row(values) for values in changed}
            _copies[source.pk] = (source.created_at, source.revision, rows)
        return rows


def save(source: Source, rows: Sequence[Row]) -> list[Row]:
    """Write rows under the source's current revision, and give them back with their ids."""
    sql.update(Queue, (*_COLUMNS, "revision"), [(*_values(row), source.revision, row.id) for row in rows if row.id])
    if not (new := [(*_values(row), source.revision, source.pk, _digest(row)) for row in rows if not row.id]):
        return list(rows)
    sql.insert(Queue, (*_COLUMNS, "revision", "source_id", "digest"), new)
    written = Queue.objects.filter(source=source, revision=source.revision).values_list("key", "group", "id")
    ids = {(key, group): queue_id for key, group, queue_id in written}
    return [row._replace(id=ids[row.reading.queue.key, row.reading.queue.group]) for row in rows]


def _digest(row: Row) -> bytes:
    key, group, *_ = row.reading.queue
    return blake2b(b"%d:%b%b" % (len(key), key, group), digest_size=16).digest()


def _values(row: Row) -> Iterable[Any]:
    values: list[Any] = [
        *row.reading.queue,
        *row.reading[1:],
        *row[2:-1],
        orjson.dumps(row.anchors).decode() if row.anchors else "",
    ]
    for column in _TUPLES:
        values[column] = _JOINER.join(values[column])
    return values


def _row(stored: Sequence[Any]) -> Row:
    *values, dead, read_at, retired, anchors, queue_id = stored
    for column in _TUPLES:
        values[column] = tuple(values[column].split(_JOINER)) if values[column] else ()
    reading = Reading(QueueInfo(*values[:_INFO]), *values[_INFO:])
    return Row(queue_id, reading, dead, read_at, retired, tuple(map(tuple, orjson.loads(anchors))) if anchors else ())
