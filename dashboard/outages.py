"""Failures of our own database and Redis, as this process has met them. They pass unaided once the server is back."""

import logging
import sqlite3
import time

from django.db import OperationalError
from redis import RedisError

DATABASE, REDIS = "database", "redis"
RECENT_SECONDS = 8  # While a page is open, both are tried more often than this, even if each try must time out.
REPEAT_SECONDS = 60  # How often the log repeats one outage.
READ_ONLY = "25006"  # PostgreSQL's code. Some hosts make a database so when its disk is nearly full.

_latest: dict[str, tuple[float, str]] = {}


def is_of_database(error: BaseException | None) -> bool:
    """And not of one statement, for which SQLite raises the same class, as PostgreSQL does past one of its limits."""
    sqlstate = str(getattr(error and error.__cause__, "sqlstate", ""))
    if not isinstance(error, OperationalError):
        return sqlstate == READ_ONLY
    is_bad_sql = getattr(error.__cause__, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR
    return not (is_bad_sql or sqlstate.startswith("54"))


def note(server: str, error: BaseException) -> None:
    _latest[server] = time.monotonic(), cause(error)


def recent(server: str) -> str | None:
    at, reason = _latest.get(server, (float("-inf"), ""))
    return reason if time.monotonic() - at < RECENT_SECONDS else None


def cause(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


class Brief(logging.Filter):
    """An outage fails everything, many times a second. It gets a line a minute, and no traceback."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[str, float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info[1] if record.exc_info else None
        if error and is_of_database(error):
            subject = "its database"
        elif error and (isinstance(error, RedisError) or record.name.startswith(("celery.worker.consumer", "kombu"))):
            # A collector turns a watched Redis's errors into BrokerError, so these are about ours.
            subject = "its own Redis"
        else:
            return True
        if time.monotonic() - self._said_at.get(subject, float("-inf")) < REPEAT_SECONDS:
            return False
        self._said_at[subject] = time.monotonic()
        record.msg, record.args = "Queuewatch cannot use %s, and will keep trying: %s.", (subject, cause(error))
        record.exc_info = record.exc_text = None
        return True
