"""SQL for bulk work, where making a model for each row would cost fifteen times as much."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import orjson
from django.db import connection
from django.db.models import Model

ROWS_PER_INSERT = 50
MANY_ROWS = 10_000  # With fewer, any plan is quick.


def execute_many(statement: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(statement, rows)


def insert(model: type[Model], columns: Iterable[str], rows: Sequence[Sequence[Any]], conflict: str = "") -> None:
    names = [connection.ops.quote_name(column) for column in columns]
    into = f"{model._meta.db_table} ({', '.join(names)})"
    if connection.vendor == "postgresql" and rows and not conflict:
        copy(into, rows)
        return
    # Each statement has its own cost, and gives up the interpreter's lock. PostgreSQL lets none update a row twice.
    marks = f"({', '.join(['%s'] * len(names))})"
    together = 1 if connection.vendor == "postgresql" else ROWS_PER_INSERT
    whole = len(rows) - len(rows) % together
    groups = [list(chain.from_iterable(rows[start : start + together])) for start in range(0, whole, together)]
    execute_many(f"INSERT INTO {into} VALUES {', '.join([marks] * together)} {conflict}", groups)
    execute_many(f"INSERT INTO {into} VALUES {marks} {conflict}", rows[whole:])


def copy(into: str, rows: Iterable[Sequence[Any]]) -> None:
    """PostgreSQL's own way in, which is six times as fast."""
    with connection.cursor() as cursor, connection.wrap_database_errors, cursor.copy(f"COPY {into} FROM STDIN") as out:
        for row in rows:
            out.write_row(row)


def note_growth(rows: int, *models: type[Model]) -> None:
    """For a minute, PostgreSQL would go on planning for the tables as they were, and sort them for each batch."""
    if connection.vendor == "postgresql" and rows > MANY_ROWS:
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {', '.join(model._meta.db_table for model in models)}")


def update(model: type[Model], columns: Iterable[str], rows: Sequence[Sequence[Any]]) -> None:
    """Each row holds the columns' values, then the id."""
    assignments = ", ".join(f"{connection.ops.quote_name(column)} = %s" for column in columns)
    execute_many(f"UPDATE {model._meta.db_table} SET {assignments} WHERE id = %s", rows)


def select(statement: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        rows: list[tuple[Any, ...]] = cursor.fetchall()
    return rows


def select_integers(statement: str, columns: Iterable[str], parameters: Sequence[Any]) -> Sequence[Sequence[Any]]:
    """SQLite gives up the interpreter's lock for each row, and a busy process is slow to give it back. So, one row."""
    if connection.vendor == "postgresql":
        return select(statement, parameters)
    [(text,)] = select(f"SELECT json_group_array(json_array({', '.join(columns)})) FROM ({statement})", parameters)
    rows: list[list[Any]] = orjson.loads(text)
    return rows


def among(column: str, ids: Sequence[int]) -> str:
    """A condition for one or more distinct ids. Most batches are an unbroken run, which is far quicker as a range."""
    if (last := max(ids)) - (first := min(ids)) + 1 == len(ids):
        return f"{column} BETWEEN {first:d} AND {last:d}"
    return f"{column} IN ({','.join(f'{each:d}' for each in ids)})"
