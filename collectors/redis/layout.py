"""Decides which keys are queues, which are parts of one, and which DLQ belongs to which queue."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from collectors.contract import Access, QueueInfo
from collectors.formats.celery import HOOK_ADVICE
from collectors.names import Naming, printable
from collectors.redis.celery import DEFAULT_SEPARATOR, App

NEVER_SEEN_NOTE = "This list has not been seen to hold a message. Only its DLQ's name says that it exists."

_PROCESSING = re.compile(rb"(.+?):processing(?::.+)?", re.DOTALL)
_PRIORITY_LIST = re.compile(rb"(.+)" + DEFAULT_SEPARATOR + rb"\d+", re.DOTALL)
_CELERY_INTERNAL = re.compile(rb".*(?:\.pidbox(?:\W{1,4}\d)?|bcast\.[0-9a-f-]{36})", re.DOTALL)


class ListQueue(NamedTuple):
    info: QueueInfo
    priority_keys: Mapping[bytes, int]  # More lists that hold its waiting messages, if they exist, with their steps.
    processing_keys: frozenset[bytes] = frozenset()
    prefix: bytes | None = None  # A Celery queue's `global_keyprefix`.


class Layout(NamedTuple):
    lists: list[ListQueue]
    streams: list[QueueInfo]


def queue_key(key: bytes, naming: Naming) -> bytes:
    """The key of the queue that a list is part of."""
    match = _PROCESSING.fullmatch(key) or _PRIORITY_LIST.fullmatch(key)
    return match[1] if match and not naming.is_work(key) else key


def lay_out(
    lists: Collection[bytes],
    streams: Collection[bytes],
    apps: Mapping[bytes, App],
    naming: Naming,
    steps: Collection[int] = (),
) -> Layout:
    stream_keys = set(streams)
    celery = {prefix + name: (prefix, app.separator) for prefix, app in apps.items() for name in app.queues}
    for key in lists:
        if match := _PRIORITY_LIST.fullmatch(key):  # Only kombu writes such a name, even if its bindings are gone.
            prefix = max((prefix for prefix in apps if key.startswith(prefix)), key=len, default=b"")
            celery.setdefault(match[1], (prefix, DEFAULT_SEPARATOR))
    priorities = {
        key: {b"%s%s%d" % (key, separator, step): step for step in steps or range(10) if step}
        for key, (_, separator) in celery.items()
    }
    taken = {*celery, *streams, *(part for keys in priorities.values() for part in keys)}
    celery = {
        key: spelling
        for key, spelling in celery.items()
        if naming.watches(key, key.removeprefix(spelling[0])) and not _CELERY_INTERNAL.fullmatch(key)
        if key not in stream_keys
    }

    plain: dict[bytes, set[bytes]] = defaultdict(set)  # Each with its processing lists.
    for key in lists:
        if key not in taken and not _CELERY_INTERNAL.fullmatch(key) and (owner := queue_key(key, naming)) not in taken:
            plain[owner].update({key} - {owner})
    dlqs = {key: work for key in sorted({*plain, *celery, *streams}) if (work := naming.work_queue_of(key)) is not None}
    # An empty list has no key, but its DLQ suggests that it exists. Not so `app:dlq` beside `app:sms`, which is shared.
    families = {
        key[: mark.start()]
        for key in {*plain, *celery, *streams} - dlqs.keys()
        if dlqs and not naming.suggestion(key)
        for mark in re.finditer(rb":", key)
    }
    guessed = {work for key, work in dlqs.items() if work and key not in stream_keys} - taken - families - plain.keys()
    plain.update((work, set()) for work in guessed)
    plain_keys = set(plain)  # Subtracting a dict's own keys would walk them all, for each queue.
    dlq_of = {work: key for key, work in dlqs.items()}

    def info(key: bytes, kind: str, prefix: bytes = b"") -> QueueInfo:
        if key in dlqs and dlqs[key] in celery:
            prefix = celery[dlqs[key]][0]
        name = printable(key.removeprefix(prefix))
        queue = QueueInfo(key, b"", kind, name, printable(prefix), key in dlqs, dlq_of.get(key))
        if queue.is_dlq:
            return queue._replace(access=Access.INDEX)
        if queue.dlq_key:
            return queue._replace(note=NEVER_SEEN_NOTE) if key in guessed else queue
        no_dlq = f"No DLQ is known, so a message that fails may be dropped. A {kind} named {name}:dlq would be one."
        return queue._replace(
            findings=naming.suggestion(key) or (f"No DLQ is known. {HOOK_ADVICE}" if kind == "celery" else no_dlq,)
        )

    return Layout(
        [
            ListQueue(info(key, "list"), {}, frozenset({key + b":processing", *held} - plain_keys))
            for key, held in plain.items()
        ]
        + [
            ListQueue(info(key, "celery", prefix), priorities[key], frozenset(), prefix)
            for key, (prefix, _) in celery.items()
        ],
        [info(key, "stream") for key in streams],
    )
