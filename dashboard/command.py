import sys
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError


class Command(BaseCommand):
    """A command for users: none of Django's options in its help, and one line for an error."""

    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except BrokenPipeError:  # As in `queuewatch status | head`.
            sys.stderr.close()
            sys.exit(1)
        except (CommandError, DatabaseError, OSError) as error:
            self.stderr.write(f"queuewatch: {error}")
            sys.exit(1)
