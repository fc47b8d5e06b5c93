"""Reads streams, one queue per consumer group.

A stream's length is retained history, not backlog. Redis's `lag` is backlog only until the first entry is deleted or
trimmed: after that it can be missing or too high, so the entries are counted until it is seen to be right.
"""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from redis.exceptions import ResponseError

from collectors.contract import QueueInfo, Reading
from collectors.formats.description import moment
from collectors.redis.discovery import Discovery
from collectors.redis.link import Link, Plan, command, is_wrong_type, refusal

ENTRIES_PER_PAGE = 500
PAGES_PER_SAMPLE = 40  # A longer backlog is a lower bound until later samples have counted the rest.
NO_GROUP_NOTE = "This stream has no consumer group, so Redis does not know how much of it has been read."

Fields = dict[bytes, Any]
Position = tuple[int, int]


@dataclass(slots=True)
class Group:
    info: QueueInfo
    position: Position = (0, 0)  # Of the last entry delivered.
    removed: int | None = None  # How many entries the stream has lost to deletes and trims.
    oldest: bytes | None = None
    lag_is_true: bool = False
    # The backlog as counted so far: each page's last id, and its number of entries.
    pages: deque[tuple[bytes, int]] = field(default_factory=deque)
    first_page_is_old: bool = False


class Streams:
    def __init__(self, link: Link, discovery: Discovery) -> None:
        self._link = link
        self._discovery = discovery
        self._streams: list[tuple[QueueInfo, tuple[bytes, bytes]]] = []
        self._groups: dict[tuple[QueueInfo, bytes], Group] = {}

    def arrange(self, streams: list[QueueInfo]) -> None:
        self._streams = [
            (info, (command("XINFO", "STREAM", info.key), command("XINFO", "GROUPS", info.key))) for info in streams
        ]

    def read(self) -> list[Reading]:
        replies = iter(self._link.snapshots([commands for _, commands in self._streams]))
        readings, plans, groups = [], [], {}
        for (info, _), stream_reply, groups_reply in zip(self._streams, replies, replies, strict=True):
            error = stream_reply if isinstance(stream_reply, ResponseError) else groups_reply
            if isinstance(error, ResponseError):
                if is_wrong_type(error) or "no such key" in str(error):
                    self._discovery.forget(info.key)
                else:
                    known = {key: group for key, group in self._groups.items() if key[0] == info}
                    groups.update(known)
                    queues = [group.info for group in known.values()] or [info]
                    readings += [Reading(queue, error=refusal(error)) for queue in queues]
                continue
            stream = _fields(stream_reply)
            if info.is_dlq:  # Every entry is a dead letter, whoever has read it.
                first = stream[b"first-entry"]
                since = _time_of(first[0]) if first else None
                readings.append(Reading(info, stream[b"length"], None, None, since, since))
            elif not groups_reply:
                readings.append(Reading(info._replace(note=NO_GROUP_NOTE), consumers=0))
            else:
                for state in map(_fields, groups_reply):
                    name = state[b"name"]
                    group = groups[info, name] = self._groups.get((info, name)) or Group(info._replace(group=name))
                    plans.append(_read_group(group, stream, state))
        self._groups = groups
        return readings + self._link.run(plans)


def _read_group(group: Group, stream: Fields, state: Fields) -> Plan[Reading]:
    delivered, lag, exact = state[b"last-delivered-id"], state.get(b"lag"), True
    _forget_what_changed(group, stream, _order(delivered))
    try:
        if not stream[b"length"] or group.position >= _order(last := stream[b"last-entry"][0]):
            depth = 0
        elif group.position < _order(first := stream[b"first-entry"][0]):
            depth, group.oldest = stream[b"length"], first
        elif group.lag_is_true and lag is not None:
            depth = lag
            if group.oldest is None:
                entries = yield command(b"XRANGE", group.info.key, b"(" + delivered, b"+", b"COUNT", 1)
                group.oldest = entries[0][0] if entries else None
        else:
            exact = yield from _count(group, delivered, last)
            depth = sum(count for _, count in group.pages)
    except ResponseError as error:
        group.pages.clear()
        return Reading(group.info, error=refusal(error))
    group.lag_is_true = exact and depth == lag
    since = _time_of(group.oldest) if depth and group.oldest else None
    # Redis lists a consumer for ever, dead or alive, so only "none" is certain.
    consumers = None if state[b"consumers"] else 0
    return Reading(group.info, depth, state[b"pending"], None, since, since, () if exact else ("depth",), consumers)


def _forget_what_changed(group: Group, stream: Fields, position: Position) -> None:
    """Drop whatever we worked out that the group's moves, or the stream's losses, may have made false."""
    removed = stream[b"entries-added"] - stream[b"length"] if b"entries-added" in stream else None
    if removed is None or position < group.position:  # Redis 6 does not say what it lost.
        group.pages.clear()
        group.lag_is_true = False
    elif removed != group.removed:
        deleted = _order(stream[b"max-deleted-entry-id"])
        if deleted > position:
            group.pages.clear()
        if deleted > group.position or _order(stream[b"recorded-first-entry-id"]) > group.position:
            group.lag_is_true = False
    if position != group.position or removed is None or removed != group.removed:
        group.position, group.removed, group.oldest, group.first_page_is_old = position, removed, None, True
    group.lag_is_true |= removed == 0


def _count(group: Group, delivered: bytes, last: bytes) -> Plan[bool]:
    """Bring the pages up to date, reading only the one that the group has reached and what is new. True if whole."""
    pages, key = group.pages, group.info.key
    while pages and _order(pages[0][0]) <= group.position:
        pages.popleft()
    if pages and group.first_page_is_old:
        entries = yield command(b"XRANGE", key, b"(" + delivered, pages[0][0])
        pages[0] = (pages[0][0], len(entries))
        if entries:
            group.oldest = entries[0][0]
        else:
            pages.clear()
    group.first_page_is_old = False
    for _ in range(PAGES_PER_SAMPLE):
        start = pages[-1][0] if pages else delivered
        if _order(start) >= _order(last):
            return True
        entries = yield command(b"XRANGE", key, b"(" + start, last, b"COUNT", ENTRIES_PER_PAGE)
        if not entries:
            return True
        if not pages:
            group.oldest = entries[0][0]
        carried = pages.pop()[1] if pages and pages[-1][1] + len(entries) <= ENTRIES_PER_PAGE else 0
        pages.append((entries[-1][0], carried + len(entries)))
    return pages[-1][0] == last


def _fields(reply: list[Any]) -> Fields:
    return dict(zip(reply[::2], reply[1::2], strict=True))


def _order(entry_id: bytes) -> Position:
    milliseconds, _, sequence = entry_id.partition(b"-")
    return int(milliseconds), int(sequence)


def _time_of(entry_id: bytes) -> float | None:
    """None where the producer chose ids that are not times."""
    since = moment(_order(entry_id)[0])
    return since if since is not None and since < time.time() + 86400 else None
