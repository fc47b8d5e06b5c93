import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import DatabaseError, OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from dashboard import outages

WAIT_SECONDS = 60  # Far longer than any transaction takes.
BUSY = "Another transaction has held the database for too long."

_WRITE = re.compile(r"\s*(INSERT|UPDATE|DELETE)\b")

_next = threading.Lock()  # Held while waiting, so that a busy writer cannot take two turns running.
_turn = threading.Lock()


class TakingTurns(BaseDatabaseWrapper):
    """A process's threads queue here for their transactions, so that only one at a time asks the database's lock.

    SQLite's own waiting is by polling, which a redrive would starve. On PostgreSQL, a frozen process would be given
    the lock again for each of its waiting threads.
    """

    has_turn = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.execute_wrappers.append(self._execute)

    def _execute(self, execute: Callable[..., Any], statement: str, *rest: Any) -> Any:
        try:
            if self.has_turn or not _WRITE.match(statement):
                return execute(statement, *rest)
            with self.lone_write():
                return execute(statement, *rest)
        except DatabaseError as error:
            if outages.is_of_database(error):
                outages.note(outages.DATABASE, error)
            raise

    @contextmanager
    def lone_write(self) -> Iterator[None]:
        """A write outside any transaction waits its turn too."""
        _take_turn()
        try:
            yield
        finally:
            _turn.release()

    def commit(self) -> None:
        try:
            super().commit()
        except OperationalError as error:
            outages.note(outages.DATABASE, error)
            raise

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        if autocommit:
            self._end_turn()  # First, as the commit hooks are about to run.
            super().set_autocommit(True)
            return
        _take_turn()
        try:
            super().set_autocommit(False, force_begin_transaction_with_broken_autocommit)
        except BaseException:
            _turn.release()
            self.close()
            raise
        self.has_turn = True

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._end_turn()

    def _end_turn(self) -> None:
        if self.has_turn:
            self.has_turn = False
            _turn.release()


def _take_turn() -> None:
    if _next.acquire(timeout=WAIT_SECONDS):
        try:
            if _turn.acquire(timeout=WAIT_SECONDS):
                return
        finally:
            _next.release()
    raise OperationalError(BUSY)
