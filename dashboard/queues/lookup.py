"""Finds sources and queues by what a person types."""

import os

from collectors.names import printable
from dashboard.queues import status
from dashboard.queues.models import Source
from dashboard.queues.status import Status
from dashboard.refusals import Refusal

CANDIDATES_SHOWN = 10


class NoSuchQueue(Refusal):
    pass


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


def _listed(queues: list[Status]) -> str:
    named = [f"{queue.id} ({queue.title} on {queue.source.name})" for queue in queues[:CANDIDATES_SHOWN]]
    return ", ".join(named + ["…"] * (len(queues) > CANDIDATES_SHOWN))
