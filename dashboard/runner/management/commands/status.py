import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from django.core.management import CommandError, CommandParser
from django.db import connection
from rich.cells import cell_len

from collectors.contract import BrokerError, Collector
from dashboard import command, display, storage
from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Kind
from dashboard.queues import sampling, sources, status
from dashboard.queues.models import Source
from dashboard.queues.rows import Row
from dashboard.queues.status import Status
from dashboard.runner import threads

Sample = tuple[Source, list[Status]]


class Command(command.Command):
    help = "Sample once, and print every queue. Exits 1 if a source fails."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "urls", nargs="*", metavar="URL", help="brokers to read, storing nothing (default: the saved sources)"
        )
        parser.add_argument("--json", action="store_true", help="print JSON")

    def handle(self, *, urls: list[str], **options: Any) -> None:
        with ThreadPoolExecutor(threads.THREADS[Kind.SAMPLE]) as pool:
            if urls:
                try:
                    drafts = {draft[0].address: draft for draft in map(sources.draft, urls)}
                except sources.SourceError as error:
                    raise CommandError(error) from None
                samples = list(pool.map(lambda draft: _read(*draft), drafts.values()))
            else:
                storage.prepare()
                if not (saved := status.all_sources()):
                    raise CommandError("No source is saved. Give a URL, such as redis://localhost:6379.")
                samples = list(pool.map(_sample_saved, saved))
        queues = [queue for _, found in samples for queue in sorted(found, key=lambda queue: queue.title)]
        if options["json"]:
            self.stdout.write(json.dumps({"items": [queue.as_json() for queue in queues], "count": len(queues)}))
        elif queues:
            self.stdout.write(_table(queues))
        failed = [source for source, _ in samples if source.error]
        for source in failed:
            self.stderr.write(f"queuewatch: {source.name}: {source.error}")
        if failed:
            sys.exit(1)
        if not queues and not options["json"]:
            self.stdout.write("No queues found.")


def _read(source: Source, collector: Collector) -> Sample:
    readings = []
    with closing(collector):
        try:
            while not collector.discover():
                pass
            readings = collector.read()
        except BrokerError as error:
            source.error = str(error)
    source.sampled_at = time.time()
    return source, status.statuses(source, map(Row.of, readings))


def _sample_saved(source: Source) -> Sample:
    """A running server gets the first chance to take the sample: it has been watching, and so knows the ages."""
    asked_at = time.time()
    patience = 0 if source.is_stale(asked_at) or source.sampled_at is None else 2 * threads.POLL_SECONDS
    with closing(connection):
        sampling.request_sample(source.pk)
        while (source.attempted_at or 0) < asked_at or not (source.discovered or source.error):
            if time.time() >= asked_at + patience and (lease := Lease.claim(Kind.SAMPLE, source.pk)):
                # Alerts are left to the server, whose settings their mails need.
                lease.run(lambda lease: sampling.sample(lease).due_at)
            else:
                time.sleep(0.02)
            source.refresh_from_db()
        return source, list(status.of_source(source).values())


def _table(queues: list[Status]) -> str:
    rows = [["SOURCE", "QUEUE", "KIND", "DEPTH", "OLDEST", "IN FLIGHT", "SCHEDULED", "DEAD", ""]]
    for queue in queues:
        kind = f"{queue.info.kind} DLQ" if queue.info.is_dlq else queue.info.kind
        numbers = (
            queue.depth_text,
            queue.age_text,
            queue.in_flight_text,
            queue.scheduled_text,
            display.count(queue.dead),
        )
        remark = queue.error or ("dead letters shared" if queue.dead_is_shared else "")
        rows.append([queue.source.name, queue.title, kind, *numbers, remark])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(column: int, cell: str) -> str:
        space = " " * (widths[column] - cell_len(cell))
        return space + cell if 3 <= column <= 7 else cell + space

    return "\n".join("  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in rows)
