"""The database, and the data folder, which only its owner may read."""

import fcntl
import os
import secrets
from contextlib import ExitStack

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor

from dashboard import sql


def prepare() -> None:
    """Create whatever is missing, and migrate. Any number of processes may do so at once."""
    os.umask(0o077)
    with ExitStack() as locks:
        if settings.SECRET_IS_GENERATED or not settings.DATABASE_URL:
            _make_folder()
            fcntl.flock(locks.enter_context(open(settings.DATA_DIR / "setup.lock", "w")), fcntl.LOCK_EX)
        if settings.SECRET_IS_GENERATED and not settings.SECRET_FILE.exists():
            _make_secret()
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            if settings.DATABASE_URL:
                if sql.select("SHOW server_encoding", []) != [("UTF8",)]:
                    raise ImproperlyConfigured("Create the database with ENCODING 'UTF8': queue names may be any text.")
                locks.enter_context(transaction.atomic())  # For processes on other machines.
            call_command("migrate", verbosity=0)


def _make_folder() -> None:
    settings.DATA_DIR.mkdir(parents=True, exist_ok=True)
    if not any(settings.DATA_DIR.iterdir()):  # A folder with other things in it is not ours to close.
        settings.DATA_DIR.chmod(0o700)


def _make_secret() -> None:
    draft = settings.SECRET_FILE.with_suffix(".new")
    with draft.open("w") as file:
        file.write(secrets.token_urlsafe(48))
        file.flush()
        os.fsync(file.fileno())
    draft.rename(settings.SECRET_FILE)
