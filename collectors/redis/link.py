"""The connection to one Redis: raw replies, in as few round trips as possible."""

import time
from collections.abc import Generator, Iterable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

import redis
from hiredis import pack_command
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import ResponseError
from redis.retry import Retry

from collectors.contract import BrokerError

CONNECT_SECONDS = 3
REPLY_SECONDS = 10
# A transaction holds Redis up, so keep each one well under a millisecond.
COMMANDS_PER_TRANSACTION = 300

T = TypeVar("T")
# A reader that yields a command, is sent its reply, and so on until it has an answer.
Plan = Generator[bytes, Any, T]


def command(*parts: bytes | str | int) -> bytes:
    return pack_command(parts)  # type: ignore[arg-type, no-any-return]


_MULTI, _EXEC = command("MULTI"), command("EXEC")


def address(url: str) -> str:
    # No error repeats any of the URL: an unescaped "/" or "#" in a password leaves parts of it in other fields.
    try:
        parts, settings = urlsplit(url), parse_url(url)
    except ValueError:
        raise ValueError(
            "The Redis URL has a bad port or option. Write /, #, ? and @ in a password as %2F, %23, %3F and %40."
        ) from None
    database = settings.get("db", 0)
    if parts.scheme == "unix":
        if not parts.path:
            raise ValueError("The URL names no socket. Write it as unix:///path/to/redis.sock?db=0.")
        return f"unix://{parts.path}?db={database}"
    if not parts.hostname or parts.fragment or not (parts.path.strip("/") or "0").isdecimal():
        raise ValueError("Write the Redis URL as redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE NUMBER].")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}:{parts.port or 6379}/{database}"


class Link:
    """An error that Redis gives for one command comes back as that command's reply. Any other is a BrokerError."""

    def __init__(self, url: str) -> None:
        settings = {"socket_connect_timeout": CONNECT_SECONDS, "socket_timeout": REPLY_SECONDS, **parse_url(url)}
        # No retries: a command that timed out may have run.
        settings.update(retry=Retry(NoBackoff(), 0), protocol=2, decode_responses=False)
        self._pool = redis.ConnectionPool(**settings)
        try:
            self._pool.connection_class(**self._pool.connection_kwargs)
        except (TypeError, redis.RedisError):
            raise ValueError("The Redis URL has an option, after its “?”, that redis-py does not accept.") from None
        self._latency = float("inf")
        self.busy_seconds = 0.0  # Time spent waiting for Redis, less the network's share.

    def call(self, *parts: bytes | str | int) -> Any:
        return checked(self.pipeline([command(*parts)])[0])

    def pipeline(self, commands: Sequence[bytes]) -> list[Any]:
        if not commands:
            return []
        replies = []
        try:
            connection = self._pool.get_connection()
            try:
                started = time.perf_counter()
                connection.send_packed_command([b"".join(commands)], check_health=False)
                read = connection.read_response
                for _ in commands:
                    try:
                        replies.append(read())
                    except ResponseError as error:
                        replies.append(error)
                waited = time.perf_counter() - started
            except BaseException:
                connection.disconnect()  # Its unread replies would answer the next caller's commands.
                raise
            finally:
                self._pool.release(connection)
        except redis.AuthenticationError:
            raise BrokerError(
                "Redis refused the login. Check the user and password in the URL.", permanent=True
            ) from None
        except (redis.RedisError, OSError) as error:
            raise BrokerError(str(error)) from None
        self._latency = min(self._latency, waited)
        self.busy_seconds += waited - self._latency
        return replies

    def snapshots(self, groups: Iterable[Sequence[bytes]]) -> list[Any]:
        """Run read commands so that no write falls between two of one group. Gives all replies, flat."""
        transactions: list[list[bytes]] = [[]]
        for group in groups:
            if len(transactions[-1]) >= COMMANDS_PER_TRANSACTION:
                transactions.append([])
            transactions[-1] += group
        replies = self.pipeline([each for commands in transactions if commands for each in (_MULTI, *commands, _EXEC)])
        results: list[Any] = []
        start = 0
        for commands in filter(None, transactions):
            end = start + len(commands) + 1
            opened, queued, executed = replies[start], replies[start + 1 : end], replies[end]
            start = end + 1
            if isinstance(executed, list):
                results += executed
            elif isinstance(opened, ResponseError):  # This user may not use MULTI, so the commands ran one by one.
                results += queued
            else:  # One refused command, such as a key closed by an ACL, aborts its neighbours: run those again.
                allowed = [each for each, reply in zip(commands, queued, strict=True) if reply == b"QUEUED"]
                if len(allowed) == len(commands):
                    checked(executed)
                again = iter(self.snapshots([allowed]))
                results += [next(again) if reply == b"QUEUED" else reply for reply in queued]
        return results

    def run(self, plans: Iterable[Plan[T]]) -> list[T]:
        """Advance many plans side by side, one round trip for each step of the longest."""
        waiting: list[tuple[Plan[T], Any]] = [(plan, None) for plan in plans]
        answers = []
        while waiting:
            asking, commands = [], []
            for plan, reply in waiting:
                try:
                    commands.append(plan.throw(reply) if isinstance(reply, ResponseError) else plan.send(reply))
                    asking.append(plan)
                except StopIteration as finished:
                    answers.append(finished.value)
            waiting = list(zip(asking, self.pipeline(commands), strict=True))
        return answers

    def close(self) -> None:
        self._pool.disconnect()


def checked(reply: Any) -> Any:
    if isinstance(reply, ResponseError):
        passing = isinstance(reply, redis.OutOfMemoryError | redis.ReadOnlyError) or str(reply).startswith(
            ("BUSY", "OOM", "MISCONF", "MASTERDOWN", "NOREPLICAS")
        )
        raise BrokerError(refusal(reply), permanent=not passing)
    return reply


def refusal(error: ResponseError) -> str:
    return f"Redis refused: {error}"


def is_wrong_type(reply: Any) -> bool:
    return isinstance(reply, ResponseError) and str(reply).startswith("WRONGTYPE")
