"""Talks to brokers. Imports no Django."""

from collections.abc import Mapping
from typing import Any

from collectors.contract import Collector
from collectors.redis.collector import RedisCollector
from collectors.sqs.collector import SqsCollector

COLLECTORS: tuple[type[Collector], ...] = (RedisCollector, SqsCollector)


def tidy_url(url: str) -> str:
    """Undo what copying from a settings file adds: spaces, quotes and capitals in the scheme."""
    scheme, separator, rest = url.strip().strip("'\"").partition("://")
    return scheme.lower() + separator + rest if separator else scheme


def collector_class(url: str) -> type[Collector]:
    for candidate in COLLECTORS:
        if url.startswith(tuple(f"{scheme}://" for scheme in candidate.schemes)):
            return candidate
    schemes = ", ".join(f"{scheme}://" for candidate in COLLECTORS for scheme in candidate.schemes)
    raise ValueError(f"A source's URL starts with one of {schemes}, as in {COLLECTORS[0].example}.")


def open_collector(
    url: str, options: Mapping[str, str] | None = None, memory: Mapping[str, Any] | None = None
) -> Collector:
    """Make a collector from text as typed. Raises ValueError, with a reason, for a bad URL or option."""
    cls = collector_class(url)
    cls.address(url)
    given = dict(options or {})
    parsed = {}
    for option in cls.options:
        try:
            parsed[option.name] = option.parse(given.pop(option.name, option.default))
        except ValueError as error:
            raise ValueError(f"{option.name}: {error}") from None
    if given:
        raise ValueError(f"This kind of source has no option “{next(iter(given))}”. It has: {', '.join(parsed)}.")
    return cls(url, parsed, memory or {})
