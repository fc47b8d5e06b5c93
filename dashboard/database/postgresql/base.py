"""PostgreSQL, with the guarantees that the code has from SQLite."""

import time
from collections import defaultdict
from functools import partial
from typing import Any

from django.db import transaction
from django.db.backends.base.operations import BaseDatabaseOperations
from django.db.backends.postgresql import base, operations
from django.db.backends.utils import CursorWrapper
from psycopg import Connection, OperationalError, adapters
from psycopg.errors import LockNotAvailable
from psycopg.types.string import StrDumperUnknown

from dashboard.database.postgresql.pool import Pool
from dashboard.database.turns import BUSY, WAIT_SECONDS, TakingTurns

LOCK = 0x51574348  # Any number would do. Advisory locks are apart for each database.
FROZEN_SECONDS = 5  # A transaction whose process is silent for this long is ended, once another is waiting.

# NOT IN takes quadratic time once its list outgrows work_mem, which by default is at about 250,000 letters.
_SESSION = "SET work_mem = '256MB'; SET jit = off"
# The commit is synchronous whatever the server's default, as a message is deleted on the strength of it.
_BEGIN = f"""BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;
SET LOCAL lock_timeout = '2s'; SELECT pg_advisory_xact_lock({LOCK}); SET LOCAL lock_timeout = DEFAULT"""
# idle_in_transaction_session_timeout would miss a process that froze in the middle of a COPY or of a long answer.
_EVICT = f"""SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
WHERE locktype = 'advisory' AND objid = {LOCK} AND granted AND datname = current_database()
AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '{FROZEN_SECONDS} s'"""

_pools: dict[str, Pool] = defaultdict(Pool)


class _AnyText(StrDumperUnknown):
    def dump(self, text: str) -> bytes:
        """PostgreSQL's text can hold neither NUL nor half a surrogate pair."""
        return text.replace("\0", "\ufffd").encode(errors="backslashreplace")


adapters.register_dumper(str, _AnyText)


class _Operations(operations.DatabaseOperations):
    adapt_json_value = BaseDatabaseOperations.adapt_json_value


class _Cursor(CursorWrapper):
    _is_open = True

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.cursor.close()
            self.db.end_use()


class DatabaseWrapper(TakingTurns, base.DatabaseWrapper):
    """A thread has a connection only for a statement or a transaction, and so none while it waits for a broker."""

    # SQLite's types. jsonb would refuse a NUL and reorder keys, and a message's attributes must come back as they were.
    data_types = base.DatabaseWrapper.data_types | {"JSONField": "text", "CharField": "text", "IntegerField": "bigint"}
    ops_class = _Operations
    _uses = 0

    def get_new_connection(self, conn_params: dict[str, Any]) -> Connection:
        self._lender = _pools[conn_params["dbname"]]
        return self._lender.take(partial(self._open, conn_params))

    def _open(self, conn_params: dict[str, Any]) -> Connection:
        connection: Connection = super().get_new_connection(conn_params | {"autocommit": True})
        connection.execute(_SESSION)
        return connection

    def _close(self) -> None:
        connection, self.connection = self.connection, None
        self._lender.give_back(connection)

    def lone_write(self) -> transaction.Atomic:  # type: ignore[override]
        return transaction.atomic(self.alias)

    def close_pool(self) -> None:
        for pool in _pools.values():
            pool.close()

    def get_autocommit(self) -> bool:
        return not self.has_turn  # Django's would connect to find out.

    def set_autocommit(self, autocommit: bool, force_begin_transaction_with_broken_autocommit: bool = False) -> None:
        if autocommit and not self.has_turn:  # As on connecting, or after a transaction that lost its connection.
            if self.connection is not None:
                super().set_autocommit(True)
            return
        self._uses += 1
        try:
            super().set_autocommit(autocommit, force_begin_transaction_with_broken_autocommit)
        finally:
            self.end_use()

    def _set_autocommit(self, autocommit: bool) -> None:
        """A connection is always in that mode, and its transactions begin by hand."""

    def _cursor(self, name: str | None = None) -> CursorWrapper:
        self._uses += 1
        try:
            self.ensure_connection()
            with self.wrap_database_errors:
                return _Cursor(self.create_cursor(name), self)
        except BaseException:
            self.end_use()
            raise

    def end_use(self) -> None:
        self._uses -= 1
        if not (self._uses or self.has_turn or self.in_atomic_block):
            self.close()

    def _start_transaction_under_autocommit(self) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        with self.wrap_database_errors:
            while time.monotonic() < deadline:
                try:
                    self.connection.execute(_BEGIN)
                    return
                except LockNotAvailable:
                    self.connection.rollback()
                    self.connection.execute(_EVICT)
            raise OperationalError(BUSY)
