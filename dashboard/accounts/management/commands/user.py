import sys
from getpass import getpass
from typing import Any

from django.core.management import CommandError, CommandParser

from dashboard import command, storage
from dashboard.accounts.audit import COMMAND_LINE
from dashboard.accounts.forms import AdminForm


class Command(command.Command):
    help = "Add a user."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_subparsers(dest="action", required=True).add_parser("add", help=self.help)
        add.add_argument("name", metavar="NAME")
        add.add_argument("--role", required=True, type=str.lower, choices=["admin"])
        add.add_argument("--email", default="", help="where this user gets alerts")
        add.add_argument("--password-stdin", action="store_true", help="read the password from standard input")

    def handle(self, *, name: str, email: str, password_stdin: bool, **options: Any) -> None:
        if password_stdin:
            password = again = sys.stdin.readline().rstrip("\r\n")
        elif sys.stdin.isatty():
            password, again = getpass("Password: "), getpass("Password again: ")
        else:
            raise CommandError("There is no terminal to ask for a password on. Use --password-stdin.")
        if not password:
            raise CommandError("The password is empty.")
        storage.prepare()
        form = AdminForm({"username": name, "email": email, "password1": password, "password2": again})
        if not form.is_valid():
            raise CommandError(" ".join(str(error) for errors in form.errors.values() for error in errors))
        self.stdout.write(f"Added {form.create(COMMAND_LINE).username}.")
