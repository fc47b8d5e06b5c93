"""Turns a search into SQL over the dead letters of one DLQ."""

import re
from contextlib import suppress

import orjson
from django.db.models import Max, Min, Q, QuerySet
from django.utils import timezone

from collectors.names import glob
from dashboard.letters import origins
from dashboard.letters import query as syntax
from dashboard.letters.models import Letter, Words
from dashboard.letters.query import QueryError, Term

_ESCAPE = re.compile(rb"\\[u/]")


def text_of(task: str, error: str, content: bytes) -> str:
    """What a search looks through."""
    if b"\\" in content and _ESCAPE.search(content):  # JSON hides "é" as "\u00e9", and sometimes "/" as "\/".
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            content += b"\n" + orjson.dumps(orjson.loads(content))
    return syntax.fold(f"{task}\n{error}\n{content.decode(errors='replace')}")


def dead_letters(dlq_id: int, query: str = "") -> QuerySet[Letter]:
    """Times in the query are in the current time zone."""
    dead = letters = Letter.objects.filter(dlq_id=dlq_id, left_at=None)
    in_text = Q()
    for term in syntax.parse(query):
        if term.kind in ("word", "field", "task", "error"):
            in_text &= ~_in_text(term) if term.excluded else _in_text(term)
        else:
            condition = _of_letter(term, dlq_id, dead)
            letters = letters.exclude(condition) if term.excluded else letters.filter(condition)
    if not in_text:
        return letters
    # One sweep through the texts, in the order that they lie on disk, is far quicker than a look-up for each letter.
    first, last = (dead.aggregate(id=end("id"))["id"] or 0 for end in (Min, Max))
    return letters.filter(
        id__in=Words.objects.filter(pk__gte=first, pk__lte=last, dlq_id=dlq_id).filter(in_text).values("pk")
    )


def _contains(text: str) -> Q:
    return Q(text__contains=text)


def _in_text(term: Term) -> Q:
    """Each pattern comes after a plain search, which rules out most letters at a fraction of its cost."""
    text = re.escape(term.text)
    if term.kind == "word":
        return _contains(term.text)
    if term.kind in ("task", "error"):
        return _contains(term.text) & Q(text__regex="^" + r"[^\n]*\n" * (term.kind == "error") + rf"[^\n]*{text}")
    field, quote = re.escape(term.field), r"""\\*["']"""  # Quotes are escaped in JSON inside a JSON string.
    in_json = rf"{quote}{field}{quote}\s*:\s*(?:{quote}{text}{quote}|{text}\s*[,}}\]])"
    return _contains(term.text) & _contains(term.field) & Q(text__regex=rf"{in_json}|(?<!\w){field}={text}(?![\w.-])")


def _of_letter(term: Term, dlq_id: int, dead: QuerySet[Letter]) -> Q:
    if term.kind == "cause":
        if not (term.text.isdecimal() and len(term.text) < 18):
            raise QueryError("cause: takes a cause's number. To match an error's text, use error:.")
        return Q(cause_id=int(term.text))
    if term.kind == "origin":
        keys = dead.exclude(origin=None).values_list("origin", flat=True).distinct()
        wanted, name = glob(term.text), origins.namer(dlq_id)
        # An id that no letter has keeps the condition from being empty, which could not be turned into SQL.
        return Q(origin__in=[key for key in keys if wanted.match(name(key).casefold())]) | Q(id=0)
    at = syntax.moment(term.text, timezone.localtime())
    return Q(at__lt=at) if term.kind == "before" else Q(at__gte=at)
