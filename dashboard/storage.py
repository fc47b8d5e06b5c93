"""The data folder: the database and the generated secret, which only their owner may read."""

import fcntl
import os
import secrets

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor


def prepare() -> None:
    """Create whatever is missing, and migrate."""
    os.umask(0o077)
    folder = settings.DATA_DIR
    folder.mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):  # A folder with other things in it is not ours to close.
        folder.chmod(0o700)
    with open(folder / "setup.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if settings.SECRET_IS_GENERATED and not settings.SECRET_FILE.exists():
            draft = settings.SECRET_FILE.with_suffix(".new")
            with draft.open("w") as file:
                file.write(secrets.token_urlsafe(48))
                file.flush()
                os.fsync(file.fileno())
            draft.rename(settings.SECRET_FILE)
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0)
