"""One Sidekiq application: the queues, sorted sets and processes under one key prefix."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from collectors.contract import Access, Peek, QueueInfo, Reading
from collectors.names import Naming, printable
from collectors.redis import peeking
from collectors.redis.link import Link
from collectors.redis.node import command, refusal
from collectors.redis.watches import Waiting, look_at
from collectors.sidekiq import keys, processes
from collectors.sidekiq.processes import Process
from collectors.sidekiq.tally import Tally

AT_CAP = (
    "The dead set is at its cap of {cap:,}, so each new death deletes the oldest job. Redrive or purge some, or raise"
    " the cap, and this source's “sidekiq_dead_max_jobs” option with it:"
    "\nconfig[:dead_max_jobs] = {more:_}  # Before Sidekiq 6.5, config.options[:dead_max_jobs]"
)


class App:
    def __init__(self, prefix: bytes, options: Mapping[str, Any], memory: list[Any]) -> None:
        self.prefix = prefix
        self.names: frozenset[bytes] = frozenset()  # Of its queues, watched or not.
        self.processes: list[Process] | None = None
        self._naming = Naming(options)
        self._cap: int = options["sidekiq_dead_max_jobs"]
        self._scheduled, self._retrying, self._dead = (Tally(prefix + key) for key in keys.SORTED_SETS)
        self._deaths: int | None = memory[0] if memory else None
        self._last_death: float = memory[1] if memory else 0
        self._watches: dict[bytes, Waiting] = {}  # By name, as is the next.
        self._infos: dict[bytes, QueueInfo] = {}
        self._dead_info: QueueInfo | None = None

    def read(self, link: Link) -> list[Reading]:
        listed, identities = link.pipeline([command("SMEMBERS", self.prefix + key) for key in keys.SETS])
        self.processes = processes.read(link, self.prefix, identities) if isinstance(identities, list) else None
        for tally in (self._scheduled, self._retrying, self._dead):
            tally.update(link)
        # A queue is listed from its first push until someone deletes it, but jobs elsewhere may be bound for it.
        names = {*self._scheduled.counts, *self._retrying.counts, *self._dead.counts}
        names.update(listed if isinstance(listed, list) else self.names)
        names.update(*(process.queues for process in self.processes or ()))
        self._arrange(frozenset(filter(None, names)))
        look_at(link, self._watches.values())
        return self._readings() + ([self._dead_reading(link, self._dead_info)] if self._dead_info else [])

    def peek(self, link: Link, queue: QueueInfo) -> Peek:
        name, held, consumers = keys.name_of(queue), [], []
        for process in self.processes or ():
            running = [each for each in process.running if each.queue == name]
            held += [(each.since, each.job, process.name) for each in running]
            if name in process.queues:
                consumers.append((process.name, f"{len(running):,} running" + ", and quiet" * process.quiet))
        oldest = sorted(held, key=lambda each: each[0] or 0)[: peeking.SHOWN]
        in_flight = [peeking.sighting(job, since, holder) for since, job, holder in oldest]
        return peeking.peek_waiting(link, [self._watches[name]] if name in self._watches else [], in_flight, consumers)

    def memory(self) -> list[Any]:
        return [self._deaths, self._last_death]

    def _arrange(self, names: frozenset[bytes]) -> None:
        if names == self.names and (names or self._dead_info):
            return
        naming, dead_key, namespace = self._naming, self._dead.key, printable(self.prefix)
        watched = [name for name in sorted(names) if naming.watches(name, self.prefix + name)]
        has_dead = not naming.is_work(keys.DEAD) and not naming.excludes(keys.DEAD)
        has_dead &= bool(watched) or naming.watches(keys.DEAD)
        declared = {work: keys.of_queue(self.prefix, dlq) for dlq, work in naming.declared_dlqs.items() if dlq in names}
        self._infos = {}
        for name in watched:
            info = QueueInfo(keys.of_queue(self.prefix, name), b"", keys.KIND, printable(name), namespace)
            info = info._replace(private=self.prefix.decode("latin-1"))
            # A worker may well consume a queue that is named like a DLQ, so here that takes an admin's word.
            self._infos[name] = (
                info._replace(is_dlq=True, access=Access.INDEX)
                if name in naming.declared_dlqs
                else info._replace(
                    dlq_key=declared.get(name, dead_key if has_dead else None), findings=naming.suggestion(name)
                )
            )
        self._watches = {
            name: self._watches.get(name) or Waiting(info.key, unique=True) for name, info in self._infos.items()
        }
        dead = QueueInfo(dead_key, b"", keys.KIND, "dead", namespace, True, None, Access.INDEX)
        self._dead_info = dead._replace(private=self.prefix.decode("latin-1")) if has_dead else None
        self.names = names

    def _readings(self) -> list[Reading]:
        consumers, starts = Counter[bytes](), defaultdict[bytes, list[float | None]](list)
        for process in self.processes or ():
            consumers.update(() if process.quiet else process.queues)
            for each in process.running:
                starts[each.queue].append(each.since)
        scheduled, retrying, dead = self._scheduled, self._retrying, self._dead
        lower_bounds = ("scheduled", "retrying") if not retrying.exact else () if scheduled.exact else ("scheduled",)
        knows_work, knows_later = self.processes is not None, not (scheduled.error or retrying.error)
        readings = []
        for name, info in self._infos.items():
            if (watch := self._watches[name]).error:
                readings.append(Reading(info, error=refusal(watch.error)))
                continue
            running, failed = starts.get(name, ()), retrying.counts.get(name, 0)
            readings.append(
                Reading(
                    info,
                    watch.length,
                    len(running) if knows_work else None,
                    scheduled.counts.get(name, 0) + failed if knows_later else None,
                    watch.by,
                    watch.after,
                    lower_bounds if knows_later else (),
                    consumers.get(name, 0) if knows_work else None,
                    min(filter(None, running), default=None) if running else None,
                    watch.arrived,
                    retrying=failed if knows_later else None,
                    dead_share=dead.counts.get(name, 0) if dead.exact and info.dlq_key == dead.key else None,
                )
            )
        return readings

    def _dead_reading(self, link: Link, info: QueueInfo) -> Reading:
        dead = self._dead
        if dead.error:
            return Reading(info, error=dead.error)
        # At its cap the set's size stays flat, so deaths are counted by their times.
        if self._deaths is None:
            self._deaths, self._last_death = 0, dead.highest or 0
        elif dead.highest and dead.highest > self._last_death:
            self._deaths += link.call("ZCOUNT", dead.key, f"({self._last_death!r}", repr(dead.highest))
            self._last_death = dead.highest
        if self._cap - 1 <= dead.size <= self._cap:  # Sidekiq keeps one less than it says.
            info = info._replace(findings=(AT_CAP.format(cap=self._cap, more=self._cap * 10),))
        return Reading(info, dead.size, 0, 0, dead.lowest, dead.lowest, arrived=self._deaths)
