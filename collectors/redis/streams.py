"""Reads streams, one queue per consumer group."""

import time
from typing import Any

from redis.exceptions import ResponseError

from collectors.contract import QueueInfo, Reading
from collectors.formats.description import moment
from collectors.redis.backlog import Backlog, Fields, order
from collectors.redis.discovery import Discovery
from collectors.redis.link import Link, Plan
from collectors.redis.node import command, fields, is_wrong_type, refusal

ACTIVE_SECONDS = 300  # Redis lists a consumer for ever, so one counts only if it has read this recently.
RECHECK_SECONDS = 5  # For consumers, and for how long the oldest pending entry has been held.
TRIM_FINDING_SECONDS = 86400
NO_GROUP_NOTE = "This stream has no consumer group, so Redis does not know how much of it has been read."
TRIMMED = "The stream was trimmed past this group: entries were deleted before it had read or acknowledged them."


class Group:
    def __init__(self, info: QueueInfo) -> None:
        self.info = info
        self.backlog = Backlog(info.key)
        self._check = [
            command("XINFO", "CONSUMERS", info.key, info.group),
            command("XPENDING", info.key, info.group, "-", "+", 1),
        ]
        self._checked: tuple[float, object] = (0, None)
        self._consumers: int | None = None
        self._pending_since: float | None = None
        self._trimmed_at = float("-inf")

    def read(self, stream: Fields, state: Fields, now: float) -> Plan[Reading]:
        backlog, pending = self.backlog, state[b"pending"]
        was_next, was_at = backlog.oldest, backlog.position
        try:
            yield from backlog.measure(stream, state)
        except ResponseError as error:
            self.backlog = Backlog(self.info.key)
            return Reading(self.info, error=refusal(error))
        if backlog.depth == stream[b"length"]:  # Nothing that the group has read is left. Was more than that cut?
            unread = stream[b"entries-added"] - state[b"entries-read"] if state.get(b"entries-read") else 0
            skipped = was_next and was_at == backlog.position and backlog.oldest != was_next
            never_read = backlog.position == (0, 0) and stream.get(b"entries-added", 0) > backlog.depth
            if (
                skipped
                or never_read
                or (unread > backlog.depth and order(stream[b"max-deleted-entry-id"]) < backlog.position)
            ):
                self._trimmed_at = now
        shape = (state[b"consumers"], bool(pending), bool(backlog.depth))
        if not state[b"consumers"]:
            self._consumers, self._pending_since = 0, None
        elif now - self._checked[0] >= RECHECK_SECONDS or shape != self._checked[1]:
            consumers, oldest = yield self._check
            self._checked = (now, shape)
            self._note_consumers(consumers)
            self._note_pending(oldest, stream, now)
        info = self.info
        if now - self._trimmed_at < TRIM_FINDING_SECONDS:
            info = info._replace(findings=(TRIMMED, *info.findings))
        since = time_of(backlog.oldest) if backlog.oldest else None
        lower_bounds = () if backlog.exact else ("depth",)
        held_since, arrived = self._pending_since if pending else None, stream.get(b"entries-added")
        return Reading(
            info, backlog.depth, pending, None, since, since, lower_bounds, self._consumers, held_since, arrived
        )

    def _note_consumers(self, reply: Any) -> None:
        self._consumers = None
        if isinstance(reply, list):
            consumers = [fields(each) for each in reply]
            active = sum(each[b"idle"] < ACTIVE_SECONDS * 1000 for each in consumers)
            # Before Redis 7.2, which added "inactive", waiting on an empty stream looks like being dead.
            if active or self.backlog.depth or all(b"inactive" in each for each in consumers):
                self._consumers = active

    def _note_pending(self, reply: Any, stream: Fields, now: float) -> None:
        self._pending_since = None
        if reply and isinstance(reply, list):
            entry_id, _, idle, deliveries = reply[0]
            self._pending_since = pending_since(entry_id, idle, deliveries, now)
            if not stream[b"length"] or order(entry_id) < order(stream[b"first-entry"][0]):
                self._trimmed_at = now


class Streams:
    def __init__(self, link: Link, discovery: Discovery) -> None:
        self._link = link
        self._discovery = discovery
        self._infos: list[QueueInfo] = []
        self._commands: list[tuple[bytes, bytes]] = []
        self.groups: dict[bytes, dict[bytes, Group]] = {}  # By key, then by name.

    def arrange(self, streams: list[QueueInfo]) -> None:
        self._infos = streams
        self._commands = [
            (command("XINFO", "STREAM", each.key), command("XINFO", "GROUPS", each.key)) for each in streams
        ]
        self.groups = {info.key: self.groups.get(info.key, {}) for info in streams}
        for info in streams:
            for name, group in self.groups[info.key].items():
                group.info = info._replace(group=name)

    def read(self) -> list[Reading]:
        replies = iter(self._link.snapshots(self._commands))
        readings, plans, now = [], [], time.time()
        for info, stream_reply, groups_reply in zip(self._infos, replies, replies, strict=True):
            known = self.groups[info.key]
            error = stream_reply if isinstance(stream_reply, ResponseError) else groups_reply
            if isinstance(error, ResponseError):
                if is_wrong_type(error) or "no such key" in str(error):
                    self._discovery.forget(info.key)
                else:
                    queues = [group.info for group in known.values()] or [info]
                    readings += [Reading(queue, error=refusal(error)) for queue in queues]
                continue
            stream, groups = fields(stream_reply), {}
            arrived = stream.get(b"entries-added")
            if info.is_dlq:  # Every entry is a dead letter, whoever has read it.
                since = time_of(stream[b"first-entry"][0]) if stream[b"length"] else None
                readings.append(Reading(info, stream[b"length"], None, None, since, since, arrived=arrived))
            elif not groups_reply:
                readings.append(Reading(info._replace(note=NO_GROUP_NOTE, findings=()), arrived=arrived))
            else:
                for state in map(fields, groups_reply):
                    name = state[b"name"]
                    group = groups[name] = known.get(name) or Group(info._replace(group=name))
                    plans.append(group.read(stream, state, now))
            self.groups[info.key] = groups
        return readings + self._link.run(plans)


def time_of(entry_id: bytes) -> float | None:
    """None where the producer chose ids that are not times."""
    since = moment(int(entry_id.partition(b"-")[0]))
    return since if since is not None and since < time.time() + 86400 else None


def pending_since(entry_id: bytes, idle_milliseconds: int, deliveries: int, now: float) -> float:
    """Each delivery restarts Redis's clock, which would hide a poison entry. One that came back counts from its id."""
    return (deliveries > 1 and time_of(entry_id)) or round(now - idle_milliseconds / 1000)
