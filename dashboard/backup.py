"""A consistent copy of the data folder, taken while the server runs. The copy is itself a data folder."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.db import connection

from dashboard.refusals import Refusal


class BackupError(Refusal):
    pass


def write(folder: Path) -> int:
    """The folder appears whole or not at all. Gives the number of held letters in it."""
    if connection.vendor != "sqlite":
        raise BackupError("The data is in PostgreSQL. Back it up with pg_dump, and keep the secret key with it.")
    if not (database := Path(connection.settings_dict["NAME"])).exists():
        raise BackupError(f"There is no database in {database.parent}. Set QUEUEWATCH_DATA_DIR to the server's.")
    if folder.exists():
        raise BackupError(f"{folder} already exists. Name a new folder.")
    os.umask(0o077)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        held = _copy_database(database, draft / database.name)
        if settings.SECRET_IS_GENERATED:
            shutil.copy(settings.SECRET_FILE, draft)
        for path in (*draft.iterdir(), draft):
            _flush(path)
        draft.rename(folder)
    _flush(folder.parent)
    return held


def _copy_database(database: Path, copy: Path) -> int:
    """Copying the file would miss what is still in the write-ahead log, which may be a letter's only copy."""
    try:
        with closing(sqlite3.connect(database)) as live:
            live.execute("VACUUM INTO ?", [str(copy.absolute())])
        with closing(sqlite3.connect(copy)) as copied:
            return int(copied.execute("SELECT total(held) FROM queues_queue").fetchone()[0])
    except sqlite3.Error as error:
        raise BackupError(f"The database could not be copied: {error}.") from None


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
