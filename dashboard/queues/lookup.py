"""Finds sources and queues by what a person types."""

import os
import shlex

from collectors.names import printable
from dashboard.queues import status
from dashboard.queues.models import Source
from dashboard.queues.status import Status

CANDIDATES_SHOWN = 10


class NoSuchQueue(Exception):
    """Worded for the user."""


def sources_named(name: str) -> list[Source]:
    """All of them for no name."""
    wanted = " ".join(name.split()).casefold()
    if not (found := [source for source in status.all_sources() if wanted in ("", source.name.casefold())]):
        raise NoSuchQueue(
            "No source has that name. `queuewatch source list` shows them."
            if wanted
            else "No source is saved. Add one with `queuewatch source add`."
        )
    return found


def queue_named(sources: list[Source], text: str) -> Status:
    """By its name or id, or else its name in another case or with other spaces around it."""
    text, queues = printable(os.fsencode(text)), status.of_sources(sources)
    tidy = text.strip().casefold()
    # A name that is also another queue's id must never be guessed at: a purge would hit the wrong queue.
    found = [queue for queue in queues if text in (queue.title, queue.info.name) or tidy == str(queue.id)] or [
        queue for queue in queues if tidy in (name.strip().casefold() for name in (queue.title, queue.info.name))
    ]
    if len({(queue.source.pk, queue.info.key) for queue in found}) == 1:  # A stream's groups are all one key.
        return found[0]
    if found:
        raise NoSuchQueue(f"“{text}” could be any of these. Give another id or name, or --source: {_listed(found)}")
    failing = " ".join(f"{source.name} cannot be read: {source.error}" for source in sources if source.error)
    dlqs = _listed([queue for queue in queues if queue.info.is_dlq])
    raise NoSuchQueue(f"There is no queue “{text}”. {failing or (f'The DLQs are: {dlqs}' if dlqs else '')}".strip())


def dlq_named(sources: list[Source], text: str) -> Status:
    """A work queue's name stands for its DLQ, unless other queues share that."""
    queue = queue_named(sources, text)
    if queue.info.is_dlq:
        return queue
    if not queue.dlq:
        raise NoSuchQueue(f"{queue.title} is not a DLQ, and has none.")
    if len({each.info.key for each in queue.dlq.feeders}) > 1:
        own = shlex.quote(f'origin:"{queue.info.namespace}{queue.info.name}"')
        raise NoSuchQueue(f"{queue.title} shares its DLQ. Name {queue.dlq.title}, with --query {own} for its own.")
    return queue.dlq


def _listed(queues: list[Status]) -> str:
    named = [f"{queue.id} ({queue.title} on {queue.source.name})" for queue in queues[:CANDIDATES_SHOWN]]
    return ", ".join(named + ["…"] * (len(queues) > CANDIDATES_SHOWN))
