"""Finds letters by what they say. Words must all occur, "a phrase" is one word, and -word must not occur."""

import re
from contextlib import suppress
from typing import NamedTuple

import orjson
from django.db.models import F, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import Exact, GreaterThan

from collectors.formats.description import Description
from dashboard.letters.models import Letter

MAX_QUERY = 1000
MAX_TERMS = 50

_TERM = re.compile(r'(-?)(?:["“”]([^"“”]*)["“”](?!\S)|(\S+))')


class QueryError(Exception):
    """Worded for the user."""


class Term(NamedTuple):
    text: str
    excluded: bool


def parse(query: str) -> list[Term]:
    if len(query) > MAX_QUERY:
        raise QueryError(f"A search is limited to {MAX_QUERY:,} characters.")
    terms = [Term(_fold(phrase or word), bool(minus)) for minus, phrase, word in _TERM.findall(query) if phrase or word]
    if len(terms) > MAX_TERMS:
        raise QueryError(f"A search is limited to {MAX_TERMS} words.")
    return terms


def text_of(about: Description) -> str:
    """What a search looks through."""
    content = about.content
    if b"\\" in content:  # JSON hides "é" as "\u00e9", and sometimes "/" as "\/".
        with suppress(orjson.JSONDecodeError, orjson.JSONEncodeError):
            if (unescaped := orjson.dumps(orjson.loads(content))) != content:
                content += b"\n" + unescaped
    return _fold(f"{about.task}\n{about.error}\n{content.decode(errors='replace')}")


def dead_letters(dlq_id: int, query: str = "") -> QuerySet[Letter]:
    letters = Letter.objects.filter(dlq_id=dlq_id, left_at=None)
    for text, excluded in parse(query):
        position = StrIndex(F("payload__text"), Value(text))
        letters = letters.filter((Exact if excluded else GreaterThan)(position, 0))
    return letters


def _fold(text: str) -> str:
    return text.casefold().replace("\0", " ")
