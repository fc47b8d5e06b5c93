from typing import Any

from django.core.management import CommandError, CommandParser

from collectors import COLLECTORS
from dashboard import command, storage
from dashboard.accounts.audit import COMMAND_LINE
from dashboard.queues import sources, status
from dashboard.queues.models import Source


class Command(command.Command):
    help = "Add, list or remove the brokers to watch."

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        add = actions.add_parser("add", help="save a source, or update the one at the same address")
        add.add_argument("name", metavar="NAME")
        add.add_argument("url", metavar="URL", help=" or ".join(collector.example for collector in COLLECTORS))
        known = "; ".join(
            f"{collector.schemes[0]}: " + ", ".join(f"{option.name}={option.default}" for option in collector.options)
            for collector in COLLECTORS
        )
        add.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=f"defaults are {known}")
        actions.add_parser("list", help="show the saved sources")
        actions.add_parser("remove", help="forget a source, with its history and letters").add_argument(
            "name", metavar="NAME"
        )

    def handle(self, *, action: str, **options: Any) -> None:
        storage.prepare()
        try:
            if action == "add":
                source = sources.add(COMMAND_LINE, options["url"], options["name"], dict(map(_option, options["set"])))
                self.stdout.write(f"Saved {source.name} ({source.address}).")
            elif action == "remove":
                found = Source.objects.filter(name__iexact=" ".join(options["name"].split())).first()
                if not found:
                    raise CommandError("No source has that name. `queuewatch source list` shows them.")
                sources.remove(COMMAND_LINE, found)
                self.stdout.write(f"Removed {found.name}.")
            else:
                for source in status.all_sources():
                    settings = [f"{key}={value}" for key, value in source.options.items()]
                    self.stdout.write("\t".join([source.name, source.address, *settings]))
        except sources.SourceError as error:
            raise CommandError(error) from None


def _option(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise CommandError("Write each --set as KEY=VALUE.")
    return key.strip().lower().replace("-", "_"), value.strip()
