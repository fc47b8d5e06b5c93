"""Which queues are DLQs, whose they are, and what in their set-up can lose messages. Pure."""

import re
from collections.abc import Iterator, Mapping

from collectors.contract import Access, QueueInfo
from collectors.formats.celery import HOOK_ADVICE
from collectors.names import Naming, dlq_link, printable
from collectors.rabbitmq.exchanges import Exchanges
from collectors.rabbitmq.queues import Queue
from collectors.units import format_duration

KIND = "rabbitmq"
NO_DLQ = "It has no dead-letter exchange, so a message that is rejected or expires is lost."
# Remote control, events, broadcasts, the replies of the rpc:// backend, and the rungs of native delayed delivery.
_CELERY_INTERNAL = re.compile(r".*\.pidbox|celeryev\..*|bcast\..*|(?:.*[._-])?celery_delayed_\d+")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_CELERY_NAME = re.compile(r"(?:.*[._-])?celery(?:[._-].*)?")
_SOUNDS_DEAD = re.compile(r"dead|dl[qx]|fail|error|park|poison|expired|reject", re.IGNORECASE)
_SOUNDS_DELAYED = re.compile(r"delay|retry|retries|wait|backoff|schedul|defer", re.IGNORECASE)


def is_hidden(queue: Queue) -> bool:
    """An exclusive queue is private to one connection. A stream's count is its history, and not a backlog."""
    is_reply = not queue.durable and (queue.name.startswith("amq.gen-") or _UUID.fullmatch(queue.name))
    return bool(queue.exclusive or queue.type == "stream" or is_reply or _CELERY_INTERNAL.fullmatch(queue.name))


def _extends(name: str, other: str) -> bool:
    """As `orders.5s` and `later_orders` do `orders`."""
    return other in name and bool(re.fullmatch(rf"{re.escape(other)}[\W_].*|.*[\W_]{re.escape(other)}", name))


def access_to(queue: Queue) -> tuple[Access, str]:
    limit = queue.settings.delivery_limit
    if limit is not None:
        return (
            Access.HOLD,
            f"This quorum queue has a delivery limit of {limit:,}, and each look at a message would count towards it.",
        )
    if queue.type == "quorum" and not queue.settings.known:
        return Access.HOLD, "RabbitMQ has not said yet whether this quorum queue has a delivery limit."
    return Access.SCAN, ""


class Layout:
    def __init__(self, naming: Naming, queues: Mapping[str, Queue], exchanges: Exchanges) -> None:
        self._naming = naming
        self._queues = queues
        self._exchanges = exchanges
        self._targets = {name: exchanges.dead_letter_targets(queue) & queues.keys() for name, queue in queues.items()}
        self.dead_lettered_into = {name for targets in self._targets.values() for name in targets}
        named = {name: work.decode() for name in queues if (work := naming.work_queue_of(name.encode())) is not None}
        self._dlqs = set(named)
        self._dlq_of: dict[str, str] = {}
        for name, targets in self._targets.items():
            if graves := sorted(each for each in targets if each in named or self._is_grave(name, each)):
                self._dlqs.update(graves)
                self._dlq_of[name] = next((each for each in graves if each.startswith(name)), graves[0])
        # A queue with both has the hook, which takes its failed tasks before the exchange can.
        self._dlq_of |= {work: dlq for dlq, work in named.items()}

    def infos(self) -> dict[str, QueueInfo]:
        naming, shown = self._naming, [name for name, queue in self._queues.items() if not is_hidden(queue)]
        wanted = {name for name in shown if naming.watches(name.encode())}
        theirs = {self._dlq_of.get(name) for name in wanted} | {
            each for name in wanted for each in self._targets[name] & self._dlqs
        }
        return {
            name: self._info(self._queues[name])
            for name in shown
            if name in wanted or (name in theirs and not naming.excludes(name.encode()))
        }

    def is_delay(self, name: str) -> bool:
        """Whether its messages wait for their time, and not for a consumer. When in doubt it is work, and alerts."""
        queue, targets = self._queues[name], self._targets[name]
        if queue.consumers != 0 or not targets or not self._dlqs.isdisjoint({name, *targets}):
            return False
        has_ttl, sounds_delayed = queue.settings.message_ttl is not None, bool(_SOUNDS_DELAYED.search(name))
        if any(_extends(name, each) for each in targets):
            return has_ttl or sounds_delayed
        if any(_extends(each, name) or self._queues[each].settings.message_ttl is not None for each in targets):
            return False  # This is the work, and that is its delay.
        return has_ttl and (sounds_delayed or any(self._leads_back(name, each) for each in targets))

    def _is_grave(self, feeder: str, target: str) -> bool:
        """Dead-lettering is also how messages are delayed and retried, and then its target is real work."""
        if is_hidden(self._queues[feeder]) or self._naming.is_work(target.encode()) or self._leads_back(feeder, target):
            return False
        delays = self._queues[feeder].settings.message_ttl is not None or _SOUNDS_DELAYED.search(f"{feeder} {target}")
        return not (delays or _extends(feeder, target)) or bool(_SOUNDS_DEAD.search(target))

    def _leads_back(self, feeder: str, target: str) -> bool:
        reached, todo = {target}, [target]
        while todo and feeder not in reached:
            todo += (further := self._targets[todo.pop()] - reached)
            reached |= further
        return feeder in reached

    def _info(self, queue: Queue) -> QueueInfo:
        name, is_dlq = queue.name, queue.name in self._dlqs
        access, note = access_to(queue) if is_dlq else (Access.NONE, "")
        if queue.ready is None:
            note = note or "RabbitMQ has no numbers for it yet. They come within seconds of a queue's start."
        dlq, ttl = self._dlq_of.get(name), queue.settings.message_ttl
        return QueueInfo(
            *(name.encode(), b"", KIND, printable(name.encode()), "", is_dlq, dlq.encode() if dlq else None),
            *(access, note, tuple(self._dlq_findings(queue) if is_dlq else self._work_findings(queue))),
            retention=max(1, int(ttl)) if is_dlq and ttl is not None and not self._targets[name] else None,
        )

    def _work_findings(self, queue: Queue) -> Iterator[str]:
        name, settings = queue.name, queue.settings
        exchange = settings.dead_letter_exchange
        if exchange is not None:
            if not self._targets[name] and not self._exchanges.may_route_unseen(exchange):
                yield f"Its dead-letter exchange “{printable(exchange.encode())}” leads nowhere, so letters are lost."
            elif name not in self._dlq_of:
                for target in sorted(self._targets[name])[:1]:
                    yield from self._suggestion(name, target)
            return
        if not settings.known:
            return
        if name not in self._dlq_of:
            no_dlq = f"{NO_DLQ} It looks like a Celery queue. {HOOK_ADVICE}" if _CELERY_NAME.fullmatch(name) else NO_DLQ
            yield from self._naming.suggestion(name.encode()) or [no_dlq]
        if settings.delivery_limit is not None:
            yield (
                f"It drops a message that has been returned more than {settings.delivery_limit:,} times, as it has"
                " a delivery limit and no dead-letter exchange."
            )
        if settings.is_capped and settings.drops_oldest:
            yield "When it is full it drops its oldest messages. Set its overflow to reject-publish."

    def _suggestion(self, feeder: str, target: str) -> Iterator[str]:
        """For a TTL whose target nobody consumes, which may be a DLQ, or work whose consumers are down."""
        is_unread = self._queues[target].consumers == 0 and not self._naming.is_work(target.encode())
        delays = _SOUNDS_DELAYED.search(feeder + target) or _extends(feeder, target) or self._leads_back(feeder, target)
        if is_unread and not delays:
            link = dlq_link(target.encode(), feeder.encode())
            yield f"Its messages expire into another queue. If that is a DLQ, add this to the “dlqs” option:\n{link}"

    def _dlq_findings(self, queue: Queue) -> Iterator[str]:
        settings, passes_on = queue.settings, bool(self._targets[queue.name])
        if not queue.durable:
            yield "It is not durable, so a restart of RabbitMQ deletes it with its letters."
        if queue.auto_delete:
            yield "It is auto-delete, so RabbitMQ deletes it with its letters as soon as a consumer leaves it."
        if settings.expires is not None:
            yield f"It is deleted with its letters once it has been unused for {format_duration(settings.expires)}."
        if settings.message_ttl is not None and not passes_on:
            yield f"It deletes each letter after {format_duration(settings.message_ttl)}."
        if settings.is_capped and not passes_on:
            lost = "oldest" if settings.drops_oldest else "newest"
            yield f"It has a maximum length, at which the {lost} letters are lost."
