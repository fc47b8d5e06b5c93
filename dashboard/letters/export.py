"""A selection of letters as a file, produced a piece at a time."""

import base64
import csv
import io
import json
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from asgiref.sync import sync_to_async
from django.db.models import QuerySet
from django.http import StreamingHttpResponse

from collectors.formats import describe
from collectors.formats.secrets import mask
from dashboard import display
from dashboard.accounts.audit import audit
from dashboard.letters import operations, origins
from dashboard.letters.models import Letter
from dashboard.queues.status import Status

FORMATS = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
LETTERS_PER_PIECE = 1000
PIECE_BYTES = 4_000_000
CELL_LENGTH = 32_000  # Spreadsheets take no more.

Row = tuple[dict[str, Any], list[Any]]  # A letter as JSON, and some more of its columns.

_COLUMNS = (
    "id",
    "dlq_id",
    "state",
    "origin",
    "cause__task",
    "payload__error",
    "cause_id",
    "died_at",
    "sent_at",
    "size",
)


def listed(ids: Sequence[int]) -> list[dict[str, Any]]:
    """In this order, with one line of each payload."""
    rows = _rows(ids, "payload__summary")
    return [rows[each][0] | {"summary": mask(rows[each][1][0])} for each in ids if each in rows]


def _rows(ids: Sequence[int], *more: str) -> dict[int, Row]:
    """By id, with secrets masked. Making models of them would take four times as long."""
    found = Letter.objects.filter(pk__in=ids).order_by("id").values_list(*_COLUMNS, *more)
    masked, namers = cache(mask), cache(origins.namer)
    return {
        letter_id: (
            {
                "id": letter_id,
                "state": state,
                "origin": namers(dlq_id)(origin) or None,
                "task": task or None,
                "error": masked(error) or None,
                "cause_id": cause_id,
                "died_at": display.rfc3339(died_at),
                "sent_at": display.rfc3339(sent_at),
                "size": size,
            },
            rest,
        )
        for letter_id, dlq_id, state, origin, task, error, cause_id, died_at, sent_at, size, *rest in found
    }


def audited(actor: str, dlq: Status, query: str, ids: list[int] | None, kind: str, limit: int | None) -> Iterator[str]:
    """Raises OperationError, for a bad search."""
    letters = operations.selection(dlq, query, ids)
    audit(actor, "letters exported", operations.subject_of(dlq), query=query, ids=ids, format=kind, limit=limit)
    return pieces(letters, kind, limit)


def download(
    actor: str, dlq: Status, query: str, ids: list[int] | None, kind: str, limit: int | None = None
) -> StreamingHttpResponse:
    content = _streamed(audited(actor, dlq, query, ids, kind, limit))
    headers = {"Content-Disposition": f'attachment; filename="letters-{dlq.id}.{kind}"'}
    return StreamingHttpResponse(content, FORMATS[kind], headers=headers)


async def _streamed(pieces: Iterator[str]) -> AsyncIterator[str]:
    """Django would read a plain iterator to its end before sending any of it."""
    while (piece := await sync_to_async(lambda: next(pieces, None))()) is not None:
        yield piece


def pieces(letters: QuerySet[Letter], kind: str, limit: int | None = None) -> Iterator[str]:
    """Oldest first. JSON Lines loses nothing. CSV is for people: decoded, cut, and with secrets masked."""
    sizes = list(letters.order_by("id").values_list("id", "size")[:limit])
    for start in range(0, len(sizes), LETTERS_PER_PIECE):
        rest = sizes[start : start + LETTERS_PER_PIECE]
        while rest:
            count = max(1, sum(total <= PIECE_BYTES for total in accumulate(size for _, size in rest)))
            found = _rows([each for each, _ in rest[:count]], "payload__body", "payload__attributes").values()
            yield _jsonl(found) if kind == "jsonl" else _csv(found, rest[0] == sizes[0])
            rest = rest[count:]


def _jsonl(rows: Iterable[Row]) -> str:
    whole = (
        {**letter, "attributes": attributes, "raw_base64": base64.b64encode(body).decode()}
        for letter, (body, attributes) in rows
    )
    return "".join(json.dumps(letter) + "\n" for letter in whole)


def _csv(rows: Iterable[Row], first: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for letter, (body, _) in rows:
        content = describe(bytes(body)).content[:CELL_LENGTH].decode(errors="backslashreplace")
        row = {**letter, "payload": mask(content).replace("\0", r"\x00")[:CELL_LENGTH]}
        if first:
            text.write("\N{BYTE ORDER MARK}")  # Or Excel takes it for the local code page.
            writer.writerow(row)
            first = False
        writer.writerow(map(_inert, row.values()))
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell
