"""A Sidekiq job, of version 6, 7 or 8."""

import base64
import re
import time
from functools import cache
from itertools import count
from typing import Any, TypeGuard

import orjson

from collectors.formats import packing
from collectors.formats.description import LINE_LENGTH, Description, error_line, line

_ACTIVE_JOB = ("ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper", "Sidekiq::ActiveJob::Wrapper")
_MAILERS = ("ActionMailer::MailDeliveryJob", "ActionMailer::DeliveryJob")
_TIMES = ("enqueued_at", "created_at", "failed_at")


def is_job(value: Any) -> TypeGuard[dict[str, Any]]:
    """Resque's jobs have a class and arguments too, and nothing else."""
    return (
        isinstance(value, dict)
        and isinstance(value.get("class"), str)
        and isinstance(value.get("args"), list)
        and ("jid" in value or "queue" in value)
    )


def parse(raw: bytes | str) -> dict[str, Any] | None:
    try:
        return value if is_job(value := orjson.loads(raw)) else None
    except orjson.JSONDecodeError:
        return None


def queue_of(raw: bytes) -> bytes | None:
    name = (parse(raw) or {}).get("queue")
    return name.encode() if name and isinstance(name, str) else None


def describe(content: bytes, job: dict[str, Any]) -> Description:
    task, arguments = job["class"], job["args"]
    try:
        if task in _ACTIVE_JOB and arguments and isinstance(arguments[0], dict):
            task, arguments = _unwrapped(job, arguments[0])
        elif job.get("encrypt") and arguments:
            arguments = [*arguments[:-1], "(encrypted)"]
        summary = orjson.dumps(arguments)[1:-1][: LINE_LENGTH * 4].decode(errors="ignore")
    except (orjson.JSONEncodeError, RecursionError):  # Nested too deeply.
        summary = ""
    return Description(
        line(job.get("display_class") or task),
        line(summary),
        error_line(job.get("error_class"), job.get("error_message")),
        None,  # Its own times are of failures. Only the dead set knows when it died.
        content,
        line(job.get("jid")).encode() or content,
        "Sidekiq job",
        _backtrace(job["error_backtrace"]) if "error_backtrace" in job else "",
    )


def _unwrapped(job: dict[str, Any], inner: dict[str, Any]) -> tuple[Any, Any]:
    """The class and arguments that the Rails app wrote."""
    task, arguments = job.get("wrapped") or inner.get("job_class"), _without_marks(inner.get("arguments") or [])
    if task in _MAILERS and isinstance(arguments, list) and len(arguments) >= 3:
        return f"{line(arguments[0])}#{line(arguments[1])}", arguments[3:]
    return task, arguments


def _without_marks(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_marks, value))
    if isinstance(value, dict):
        own = {name: _without_marks(each) for name, each in value.items() if not name.startswith("_aj_")}
        return value.get("_aj_globalid", own)
    return value


def _backtrace(frames: Any) -> str:
    """From Sidekiq 6 on it is a JSON array, compressed and in base64."""
    try:
        frames = orjson.loads(packing.decompressed(base64.b64decode(frames))) if isinstance(frames, str) else frames
    except ValueError:
        return ""
    return "\n".join(frame for frame in frames if isinstance(frame, str)) if isinstance(frames, list) else ""


def for_retry(raw: bytes, queue: str) -> bytes:
    """Changed as Sidekiq's own Retry changes it, and in no other byte. Raises ValueError for what is not a job."""
    if not (job := parse(raw)):
        raise ValueError("It is not a Sidekiq job, so no worker could run it.")
    if type(retries := job.get("retry_count")) is int:  # Which earns it one more attempt.
        raw = _with(raw, job, "retry_count", b"%d" % (retries - 1))
    if job.get("queue") != queue:  # Its retries follow this field.
        raw = _with(raw, job, "queue", orjson.dumps(queue))
    # Sidekiq 8 writes whole milliseconds, and reads any whole number as such. Earlier ones read only seconds.
    stamp = next(filter(None, map(job.get, _TIMES)), None)
    now = b"%d" % (time.time() * 1000) if type(stamp) is int and stamp > 1e11 else b"%.6f" % time.time()
    return _with(raw, job, "enqueued_at", now)


def _with(raw: bytes, job: dict[str, Any], name: str, value: bytes) -> bytes:
    """Set a field of the job itself in the text, as parsing and writing it again could change its arguments."""
    field = _field(name)
    found = list(field.finditer(raw)) if name in job else []
    if len(found) > 1:  # Its arguments use the name too. Number them all, and see which number the job gets.
        numbers = count()
        own = orjson.loads(field.sub(lambda match: b"%s%d" % (match[1], next(numbers)), raw))[name]
        found = [found[own]] if type(own) is int else []
    if not found or isinstance(job[name], (list, dict)):
        return b'%s,"%s":%s}' % (raw.rstrip()[:-1], name.encode(), value)
    return raw[: found[0].end(1)] + value + raw[found[0].end() :]


@cache
def _field(name: str) -> re.Pattern[bytes]:
    return re.compile(rb'("%s"(?<!\\"%s")\s*:\s*)(?:[\w.+-]+|"(?:[^"\\]|\\.)*+")' % (name.encode(), name.encode()))
