import sys
from collections.abc import Container, Sequence
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError
from rich.cells import cell_len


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


def table(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> str:
    """In columns, of which those numbered in `right` are aligned that way."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return space + cell if column in right else cell + space

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in rows)
