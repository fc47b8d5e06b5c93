"""Adds letters and changes their states, keeping every count that depends on them in step."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Sequence

from django.db.models import F, Max, QuerySet

from collectors.contract import DeadMessage
from collectors.formats import describe
from collectors.formats.description import LINE_LENGTH
from dashboard import sql
from dashboard.jobs.lease import Lease
from dashboard.letters import causes, origins, search
from dashboard.letters.models import Cause, Letter, Payload, Tally, Words
from dashboard.live.topics import publish
from dashboard.queues.models import Queue

State = Letter.State

_LETTER = ("dlq_id", "state", "ref", "identity", "origin", "size", "sent_at", "died_at", "caution", "at", "cause_id")


def present(dlq_id: int) -> QuerySet[Letter]:
    return Letter.objects.filter(dlq_id=dlq_id, left_at=None, state=State.PRESENT)


def newest_id() -> int:
    return Letter.objects.aggregate(id=Max("id"))["id"] or 0


def add(lease: Lease, messages: Sequence[DeadMessage]) -> list[int]:
    """Commit them as present letters, and give their ids."""
    if not messages:
        return []
    dlq_id, now, state = lease.target, time.time(), State.PRESENT.value
    letters, payloads, texts, kinds = [], [], [], []
    origin_name = origins.namer(dlq_id)
    for ref, body, attributes, origin, sent_at, _, died_at, error in messages:
        about = describe(body)
        error, died_at = about.error or error, about.died_at or died_at
        at, identity = int(died_at or sent_at or now), causes.digest(about.identity)
        letters.append((dlq_id, state, ref, identity, origin, len(body), sent_at, died_at, about.caution, at))
        payloads.append((about.summary, error[:LINE_LENGTH], attributes and json.dumps(attributes), body))
        texts.append(search.text_of(about.task, error, about.content))
        kinds.append((about.task, causes.title(error, about.shape, origin_name(origin))))
    with lease.writing():
        cause_ids, before = _cause_ids(dlq_id, set(kinds)), newest_id()
        rows = [(*letter, cause_ids[kind]) for letter, kind in zip(letters, kinds, strict=True)]
        sql.insert(Letter, _LETTER, rows)
        ids = list(present(dlq_id).filter(id__gt=before).order_by("id").values_list("id", flat=True))
        columns = ("letter_id", "summary", "error", "attributes", "body")
        sql.insert(Payload, columns, [(letter_id, *row) for letter_id, row in zip(ids, payloads, strict=True)])
        sql.insert(
            Words, ("letter_id", "dlq_id", "text"), [(i, dlq_id, text) for i, text in zip(ids, texts, strict=True)]
        )
        _tally(Counter((row[-1], row[-2] // 60) for row in rows).items())
        _count(dlq_id, Counter({State.PRESENT: len(ids)}))
    return ids


def move(
    dlq_id: int, letter_ids: Sequence[int], to: State, sources: Sequence[State] = (State.PRESENT, State.HELD)
) -> None:
    """Give this state to those of the letters that have one of the others. Call it in a transaction."""
    if not letter_ids:
        return
    chosen = f"{sql.among('id', letter_ids)} AND state IN ({', '.join(['%s'] * len(sources))})"
    names, counts = [state.value for state in sources], Counter[str]()
    tallies, stays_dead = Counter[tuple[int, int]](), to == State.HELD
    grouped = f"SELECT state, cause_id, at / 60, COUNT(*) FROM letters_letter WHERE {chosen} GROUP BY 1, 2, 3"
    for state, cause_id, minute, count in sql.select(grouped, names):
        counts[state] -= count
        counts[to] += count
        tallies[cause_id, minute] += count * (stays_dead - (state in (State.PRESENT, State.HELD)))
    left_at = None if stays_dead else time.time()
    sql.execute_many(
        f"UPDATE letters_letter SET state = %s, left_at = %s WHERE {chosen}", [(to.value, left_at, *names)]
    )
    _tally(tallies.items())
    _count(dlq_id, counts, removed=0 if to == State.GONE else -counts[State.PRESENT])


def _cause_ids(dlq_id: int, kinds: set[tuple[str, str]]) -> dict[tuple[str, str], int]:
    prints = {causes.fingerprint(*kind): kind for kind in kinds}
    rows = [(dlq_id, fingerprint, *kind) for fingerprint, kind in prints.items()]
    sql.insert(Cause, ("dlq_id", "fingerprint", "task", "title"), rows, "ON CONFLICT DO NOTHING")
    found = Cause.objects.filter(dlq_id=dlq_id, fingerprint__in=prints).values_list("fingerprint", "id")
    return {prints[fingerprint]: cause_id for fingerprint, cause_id in found}


def _tally(changes: Iterable[tuple[tuple[int, int], int]]) -> None:
    rows = [(*key, change) for key, change in changes if change]
    summed = "ON CONFLICT (cause_id, minute) DO UPDATE SET count = letters_tally.count + excluded.count"
    sql.insert(Tally, ("cause_id", "minute", "count"), rows, summed)
    emptied = [(cause_id, minute) for cause_id, minute, change in rows if change < 0]
    sql.execute_many("DELETE FROM letters_tally WHERE cause_id = %s AND minute = %s AND count = 0", emptied)


def _count(dlq_id: int, changes: Counter[str], removed: int = 0) -> None:
    statement = "SET present = present + %s, removed = removed + %s, version = version + 1 WHERE dlq_id = %s"
    sql.execute_many(f"UPDATE letters_index {statement}", [(changes[State.PRESENT], removed, dlq_id)])
    if changes[State.HELD]:
        Queue.objects.filter(pk=dlq_id).update(held=F("held") + changes[State.HELD])
    publish(f"letters:{dlq_id}")
