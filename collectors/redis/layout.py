"""Decides which keys are queues, which are parts of one, and which DLQ belongs to which queue."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from collectors.contract import Access, QueueInfo
from collectors.names import printable, work_queue_of
from collectors.redis.celery import DEFAULT_SEPARATOR, App

PROCESSING_SUFFIX = b":processing"
STREAM_DLQ_NOTE = "Queuewatch counts the entries of a stream DLQ, but cannot open them."

_PRIORITY_LIST = re.compile(rb"(.+)" + DEFAULT_SEPARATOR + rb"\d+", re.DOTALL)
_CELERY_INTERNAL = re.compile(rb".*\.pidbox(?:\W{1,4}\d)?", re.DOTALL)


class ListQueue(NamedTuple):
    info: QueueInfo
    priority_keys: tuple[bytes, ...] = ()  # More lists that hold its waiting messages, if they exist.
    processing_key: bytes | None = None
    prefix: bytes | None = None  # A Celery queue's `global_keyprefix`.


class Layout(NamedTuple):
    lists: list[ListQueue]
    streams: list[QueueInfo]


def lay_out(lists: Collection[bytes], streams: Collection[bytes], apps: Mapping[bytes, App]) -> Layout:
    celery = {prefix + name: (prefix, app.separator) for prefix, app in apps.items() for name in app.queues}
    for key in lists:
        if match := _PRIORITY_LIST.fullmatch(key):  # Only kombu writes such a name, even if its bindings are gone.
            celery.setdefault(match[1], (b"", DEFAULT_SEPARATOR))
    celery = {key: naming for key, naming in celery.items() if not _CELERY_INTERNAL.fullmatch(key)}
    priorities = {key: tuple(b"%s%s%d" % (key, sep, step) for step in range(1, 10)) for key, (_, sep) in celery.items()}
    parts = {part for keys in priorities.values() for part in keys}

    stream_keys = set(streams)
    plain = {
        key.removesuffix(PROCESSING_SUFFIX) or key
        for key in lists
        if key not in parts and not _CELERY_INTERNAL.fullmatch(key)
    }
    dlqs = {key: work for key in sorted({*plain, *celery, *stream_keys}) if (work := work_queue_of(key))}
    # An empty list has no key, but its DLQ shows that it exists.
    plain |= {work for key, work in dlqs.items() if key not in stream_keys}
    plain -= {*celery, *stream_keys}
    dlq_of = {work: key for key, work in dlqs.items()}

    def info(key: bytes, kind: str, prefix: bytes = b"") -> QueueInfo:
        names = printable(key.removeprefix(prefix)), printable(prefix)
        queue = QueueInfo(key, b"", kind, *names, is_dlq=key in dlqs, dlq_key=dlq_of.get(key))
        if not queue.is_dlq:
            return queue
        return queue._replace(note=STREAM_DLQ_NOTE) if kind == "stream" else queue._replace(access=Access.INDEX)

    return Layout(
        [ListQueue(info(key, "list"), processing_key=key + PROCESSING_SUFFIX) for key in plain]
        + [
            ListQueue(info(key, "celery", prefix), priorities[key], None, prefix) for key, (prefix, _) in celery.items()
        ],
        [info(key, "stream") for key in stream_keys],
    )
