from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandParser
from django.template.defaultfilters import pluralize

from dashboard import backup, command


class Command(command.Command):
    help = "Copy the database and the secret key to a new folder."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("folder", metavar="FOLDER", type=Path, help="to restore, use it as the data folder")

    def handle(self, *, folder: Path, **options: Any) -> None:
        held = backup.write(folder.expanduser())
        key = "and the secret key" if settings.SECRET_IS_GENERATED else "but not QUEUEWATCH_SECRET_KEY, which it needs"
        self.stdout.write(f"{folder} has the database, with {held:,} held letter{pluralize(held)}, {key}.")
