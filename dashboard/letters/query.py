"""The search syntax. Pure."""

import re
from datetime import datetime, time, timedelta
from typing import NamedTuple

from collectors.units import parse_duration

MAX_QUERY = 1000
MAX_TERMS = 50
FILTERS = ("task", "error", "origin", "cause", "before", "after")

_TERM = re.compile(
    rf"(?P<minus>-?)(?:(?P<filter>{'|'.join(FILTERS)}):\s*(?=\S)|(?P<field>[^\s\"“”=:/?&]+)=(?=[^\s=]))?"
    r'(?:["“”](?P<phrase>[^"“”]*)["“”](?!\S)|(?P<word>\S+))',
    re.IGNORECASE,
)


class QueryError(Exception):
    """Worded for the user."""


class Term(NamedTuple):
    kind: str  # One of FILTERS, "field" or "word".
    text: str  # Case-folded.
    excluded: bool
    field: str = ""


def parse(query: str) -> list[Term]:
    if len(query) > MAX_QUERY:
        raise QueryError(f"A search is limited to {MAX_QUERY:,} characters.")
    if re.search("[\ud800-\udfff]", query):
        raise QueryError("The search is not valid UTF-8.")
    terms = []
    for match in _TERM.finditer(query):
        kind, text = (
            (match["filter"] or ("field" if match["field"] else "word")).lower(),
            match["phrase"] or match["word"],
        )
        if not text and kind != "field":  # Left out, it would widen the selection.
            raise QueryError(f"{match[0]} has nothing between its quotes.")
        terms.append(Term(kind, fold(text or ""), bool(match["minus"]), fold(match["field"] or "")))
    if len(terms) > MAX_TERMS:
        raise QueryError(f"A search is limited to {MAX_TERMS} words.")
    return terms


def without(query: str, kind: str) -> str:
    """The query less its filters of one kind."""
    return " ".join(
        match[0] for match in _TERM.finditer(query) if match["minus"] or (match["filter"] or "").lower() != kind
    )


def fold(text: str) -> str:
    return text.casefold().replace("\0", " ")


def moment(text: str, now: datetime) -> float:
    """From "now", "15m" (ago), "14:30" (the latest such time), or a date, perhaps with a time. `now` gives the zone."""
    try:
        if re.fullmatch(r"\d{1,2}:\d\d(:\d\d)?", text):
            at = datetime.combine(now, time.fromisoformat(text.zfill(5 if text.count(":") == 1 else 8)), now.tzinfo)
            return (at - timedelta(days=at > now)).timestamp()
        if re.match(r"\d{4}-", text):
            at = datetime.fromisoformat(text.upper())
            return at.replace(tzinfo=at.tzinfo or now.tzinfo).timestamp()
        if text == "now":
            return now.timestamp()
        if not (span := text.removeprefix("now-").removeprefix("-").removesuffix(" ago")).isdecimal():
            return now.timestamp() - parse_duration(span)
    except (ValueError, OverflowError):
        pass
    raise QueryError(f"“{text}” is not a time such as 15m (ago), 14:30, 2027-01-02 or 2027-01-02T14:30.")
