"""A selection of letters as a file, produced a piece at a time."""

import base64
import csv
import io
import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from django.db.models import QuerySet

from collectors.formats import describe
from collectors.formats.secrets import mask
from collectors.names import printable
from dashboard import display
from dashboard.letters.models import Letter, Payload

FORMATS = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
LETTERS_PER_PIECE = 1000
PIECE_BYTES = 4_000_000
CELL_LENGTH = 32_000  # Spreadsheets take no more.


def as_json(payload: Payload) -> dict[str, Any]:
    """Without its payload, and with secrets masked."""
    letter = payload.letter
    return {
        "id": letter.pk,
        "state": letter.state,
        "origin": printable(bytes(letter.origin)) if letter.origin else None,
        "task": letter.cause.task or None,
        "error": mask(payload.error) or None,
        "cause_id": letter.cause_id,
        "died_at": display.rfc3339(letter.died_at),
        "sent_at": display.rfc3339(letter.sent_at),
        "size": letter.size,
    }


def pieces(letters: QuerySet[Letter], kind: str, limit: int | None = None) -> Iterator[str]:
    """Oldest first. JSON Lines loses nothing. CSV is for people: decoded, cut, and with secrets masked."""
    sizes = list(letters.order_by("id").values_list("id", "size")[:limit])
    for start in range(0, len(sizes), LETTERS_PER_PIECE):
        rest = sizes[start : start + LETTERS_PER_PIECE]
        while rest:
            count = max(1, sum(total <= PIECE_BYTES for total in accumulate(size for _, size in rest)))
            found = Payload.objects.filter(pk__in=[each for each, _ in rest[:count]]).select_related("letter__cause")
            yield _jsonl(found.order_by("pk")) if kind == "jsonl" else _csv(found.order_by("pk"), rest[0] == sizes[0])
            rest = rest[count:]


def _jsonl(payloads: QuerySet[Payload]) -> str:
    whole = (
        {**as_json(each), "attributes": each.attributes, "raw_base64": base64.b64encode(each.body).decode()}
        for each in payloads
    )
    return "".join(json.dumps(letter) + "\n" for letter in whole)


def _csv(payloads: QuerySet[Payload], first: bool) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    for payload in payloads:
        content = describe(bytes(payload.body)).content[:CELL_LENGTH].decode(errors="backslashreplace")
        row = {**as_json(payload), "payload": mask(content).replace("\0", r"\x00")[:CELL_LENGTH]}
        if first:
            text.write("\N{BYTE ORDER MARK}")  # Or Excel takes it for the local code page.
            writer.writerow(row)
            first = False
        writer.writerow(map(_inert, row.values()))
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell
