"""The `queuewatch` command."""

import os
import sys

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import execute_from_command_line, get_commands, load_command_class

COMMANDS = ("serve", "demo", "status", "dlq", "source", "user")


def main() -> None:
    # Set outright: the shell may be set up for the user's own Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    try:
        django.setup()
        name = sys.argv[1] if len(sys.argv) > 1 else "--help"
        if name in ("-h", "--help", "help"):
            print(_usage())
        elif name not in get_commands():
            sys.exit(f"queuewatch: there is no command “{name}”. Choose from: {', '.join(COMMANDS)}.")
        else:
            execute_from_command_line(["queuewatch", *sys.argv[1:]])
    except ImproperlyConfigured as error:
        sys.exit(f"queuewatch: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _usage() -> str:
    lines = [f"  {name:8}{load_command_class(get_commands()[name], name).help}" for name in COMMANDS]
    return "\n".join(["usage: queuewatch COMMAND [--help]", "", *lines])
