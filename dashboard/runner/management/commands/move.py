import sqlite3
from typing import Any

from django.core.management import CommandError

from dashboard import command
from dashboard.database import moving


class Command(command.Command):
    help = "Move everything from the data folder to QUEUEWATCH_DATABASE_URL."

    def handle(self, **options: Any) -> None:
        try:
            rows, kept = moving.move()
        except sqlite3.Error as error:
            raise CommandError(error) from None
        self.stdout.write(f"Moved {rows:,} rows to PostgreSQL. The old database is kept as {kept}")
