"""Moves an installation from SQLite to PostgreSQL, whole or not at all."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models import Model

from dashboard import sealing, sql, storage
from dashboard.queues.models import Source
from dashboard.refusals import Refusal

_SEALED = "SELECT sealed_url FROM queues_source WHERE NOT removed UNION ALL SELECT sealed_url FROM alerts_channel"


class MoveError(Refusal):
    pass


def move() -> tuple[int, Path]:
    """Gives the number of rows, and the name under which the old file is kept."""
    file: Path = settings.SQLITE["NAME"]
    if not settings.DATABASE_URL:
        raise MoveError("Set QUEUEWATCH_DATABASE_URL to the PostgreSQL database to move to.")
    if not file.exists():
        raise MoveError(f"There is no {file}. Set QUEUEWATCH_DATA_DIR to the folder to move from.")
    with closing(sqlite3.connect(file, timeout=1, isolation_level=None)) as old:
        try:
            # It can leave WAL mode only if nothing else has it open.
            old.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=DELETE; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise MoveError(f"{file} is in use. Stop Queuewatch first.") from None
        storage.prepare()
        if any(sealing.unseal(sealed) is None for (sealed,) in old.execute(_SEALED)):
            raise MoveError(
                "The sources' URLs were saved under another secret key. Set QUEUEWATCH_SECRET_KEY to that one, "
                f"which is in {settings.SECRET_FILE} if Queuewatch generated it."
            )
        rows = _copy(old, apps.get_models(include_auto_created=True))
        # A server that was started on the old file would send its held letters a second time.
        return rows, file.rename(file.with_name(f"{file.name}.moved"))


@transaction.atomic
def _copy(old: sqlite3.Connection, models: Iterable[type[Model]]) -> int:
    if User.objects.exists() or Source.everything.exists():
        raise MoveError("The PostgreSQL database already has users or sources. Move to an empty one.")
    tables = {model._meta.db_table: model._meta for model in models}
    # The highest id ever given, not the highest in use: an operation's record outlasts its letters.
    last_ids = dict(old.execute("SELECT name, seq FROM sqlite_sequence"))
    rows = 0
    with connection.cursor() as cursor:
        cursor.execute(f"TRUNCATE {', '.join(tables)}")  # Of default rules, and what migrating made.
        for table, model in tables.items():
            columns = ", ".join(f'"{field.column}"' for field in model.concrete_fields)
            # With its table's name, or SQLite would take a column that it lacks for a string.
            chosen = ", ".join(f'{table}."{field.column}"' for field in model.concrete_fields)
            sql.copy(f"{table} ({columns})", old.execute(f"SELECT {chosen} FROM {table}"))
            rows += old.execute(f"SELECT COUNT(*) FROM {table}").fetchone()[0]
            if last_ids.get(table):
                cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [table, last_ids[table]])
        cursor.execute(f"ANALYZE {', '.join(tables)}")
    return rows
