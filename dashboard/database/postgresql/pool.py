"""A process's connections.

psycopg's own pool hides why it cannot connect behind a timeout, and after a restart sleeps longer for each dead
connection that it finds. Pages must say at once what is wrong, and work again as soon as the database does.
"""

import select
import threading
from collections.abc import Callable

from psycopg import Connection, OperationalError
from psycopg.pq import TransactionStatus

from dashboard.database.turns import WAIT_SECONDS

SIZE = 8  # PostgreSQL allows 100 by default: enough for a dozen processes.


class Pool:
    def __init__(self) -> None:
        self._room = threading.BoundedSemaphore(SIZE)
        self._idle: list[Connection] = []
        self._lock = threading.Lock()

    def take(self, connect: Callable[[], Connection]) -> Connection:
        if not self._room.acquire(timeout=WAIT_SECONDS):
            raise OperationalError("Every connection to the database is in use.")
        try:
            return self._living() or connect()
        except BaseException:
            self._room.release()
            raise

    def give_back(self, connection: Connection) -> None:
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            with self._lock:
                self._idle.append(connection)
        else:
            connection.close()
        self._room.release()

    def close(self) -> None:
        while connection := self._living():
            connection.close()

    def _living(self) -> Connection | None:
        with self._lock:
            while self._idle:
                poll = select.poll()
                poll.register(connection := self._idle.pop(), select.POLLIN)
                if not poll.poll(0):  # All that a server says to an idle connection is goodbye.
                    return connection
                connection.close()
        return None
