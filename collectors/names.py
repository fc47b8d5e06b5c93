"""What a queue's name says about it, and what an admin has said instead."""

import fnmatch
import re
from collections.abc import Mapping
from typing import Any

from collectors.contract import Option

_DLQ = rb"(?:dlq|dead[-_]?letters?(?:[-_]?queue)?)"
_SUFFIXED = re.compile(rb"(.+?)[:._-]" + _DLQ + rb"(\.fifo)?", re.IGNORECASE | re.DOTALL)
_PREFIXED = re.compile(_DLQ + rb":(.+)()", re.IGNORECASE | re.DOTALL)
_PERHAPS = re.compile(rb"(.+)[:._-](?:dead|failed|failures|errors)(\.fifo)?", re.IGNORECASE | re.DOTALL)
_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def printable(raw: bytes) -> str:
    """One line that is safe in a terminal, a mail header and a database, whatever the bytes."""
    text = raw.decode(errors="backslashreplace")
    return text if text.isprintable() else text.translate(_CONTROLS)


def glob(*patterns: str) -> re.Pattern[str]:
    """Matches any of the patterns, in any case. Only * and ? are special, as brackets occur in queue names."""
    choices = [fnmatch.translate(pattern.replace("[", "[[]")) for pattern in patterns]
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)


def listed(text: str) -> list[str]:
    return [part.strip() for part in re.split(r"[,;\n]", text) if part.strip()]


def parse_globs(text: str) -> re.Pattern[str]:
    return glob(*listed(text))


def _parse_links(text: str) -> dict[bytes, bytes]:
    pairs = (part.partition("=") for part in listed(text))
    return {_unescaped(dlq): _unescaped(work) for dlq, _, work in pairs}


def dlq_link(dlq: bytes, work: bytes) -> str:
    """As the “dlqs” option takes it."""
    return f"{_escaped(dlq)}={_escaped(work)}"


def _escaped(name: bytes) -> str:
    """As `printable` writes it, and with nothing that would part a list of links or be stripped from one."""
    return printable(re.sub(rb"[,;=]|^ | $|\\(?=x)", lambda found: b"\\x%02x" % ord(found[0]), name))


def _unescaped(text: str) -> bytes:
    return re.sub(rb"\\x([0-9a-f]{2})", lambda found: bytes([int(found[1], 16)]), text.strip().encode())


NAMING_OPTIONS = (
    Option("include", "*", parse_globs, "Watch only these queues, and their DLQs: orders*, billing"),
    Option("exclude", "", parse_globs, "Leave these queues out: cache:*"),
    Option("dlqs", "", _parse_links, "More DLQs, each with its queue if it has one: jobs:failed=jobs, lambda-errors"),
    Option(
        "not_dlqs",
        "",
        parse_globs,
        "Queues that are real work, although they are named like a DLQ or a :processing list.",
    ),
)


class Naming:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self._include: re.Pattern[str] = options["include"]
        self._exclude: re.Pattern[str] = options["exclude"]
        self._not_dlqs: re.Pattern[str] = options["not_dlqs"]
        self.declared_dlqs: dict[bytes, bytes] = options["dlqs"]

    def work_queue_of(self, name: bytes) -> bytes | None:
        """`jobs` for `jobs:dlq`, empty for a DLQ of no known queue, and None for what is not a DLQ."""
        if name in self.declared_dlqs:
            return self.declared_dlqs[name]
        match = _SUFFIXED.fullmatch(name) or _PREFIXED.fullmatch(name)
        return match[1] + (match[2] or b"") if match and not self.is_work(name) else None

    def is_work(self, name: bytes) -> bool:
        return bool(self._not_dlqs.match(printable(name)))

    def excludes(self, name: bytes) -> bool:
        return bool(self._exclude.match(printable(name)))

    def watches(self, *names: bytes) -> bool:
        """Whether a queue that goes by these names is wanted. A DLQ goes with its queue."""
        known_as = [*names, *filter(None, map(self.work_queue_of, names))]
        return any(self._include.match(printable(name)) for name in known_as) and not any(map(self.excludes, known_as))

    def suggestion(self, name: bytes) -> tuple[str, ...]:
        """For a name such as `jobs:failed`, which may be a DLQ and may be real work."""
        if not (match := _PERHAPS.fullmatch(name)) or self.is_work(name):
            return ()
        link = dlq_link(name, match[1] + (match[2] or b""))
        return (f"This may be a DLQ. If it is, add this to its source's “dlqs” option:\n{link}",)
