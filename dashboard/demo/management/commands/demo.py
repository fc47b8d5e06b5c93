import signal
import sys
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.core.management import CommandError, CommandParser

from dashboard import command
from dashboard.demo import servers

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Command(command.Command):
    help = "Try it out on throwaway brokers, in the middle of an incident."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=0, help="default: any that is free")

    def handle(self, *, port: int, **options: Any) -> None:
        if not all(map(find_spec, ("ministack", "fakeredis"))):
            raise CommandError("The demo needs its emulators. Install Queuewatch with the [demo] extra.")
        for stop in STOP_SIGNALS:
            signal.signal(stop, _stop)
        self.stderr.write("Starting throwaway brokers…", style_func=str)
        redis_port, sqs_port = servers.free_port(), servers.free_port()
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="queuewatch-demo-")))
            environment = servers.isolated_environment(sqs_port) | {
                "QUEUEWATCH_DATA_DIR": str(folder / "data"),
                "CELERY_BROKER_URL": f"redis://{servers.HOST}:{redis_port}/0",
                "TMPDIR": str(folder),
            }
            start_redis = servers.redis_server if servers.has_redis() else servers.redis_imitation
            stack.enter_context(start_redis(redis_port, folder))
            stack.enter_context(servers.sqs_emulator(sqs_port, folder))
            python = [sys.executable, "-P", "-m"]
            stack.enter_context(
                servers.process([*python, "dashboard.demo.shop.tasks"], folder / "worker.log", environment)
            )
            stack.enter_context(servers.process([*python, "dashboard.demo.shop"], None, environment))
            site = stack.enter_context(servers.process([*python, "dashboard.demo.site", port], None, environment))
            if site.wait():
                sys.exit(1)


def _stop(*_: object) -> None:
    for stop in STOP_SIGNALS:  # A second Ctrl-C must not cut the clean-up short.
        signal.signal(stop, signal.SIG_IGN)
    raise KeyboardInterrupt
