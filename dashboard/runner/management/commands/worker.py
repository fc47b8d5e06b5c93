from typing import Any

from django.conf import settings
from django.urls import reverse

from dashboard import command


class Command(command.Command):
    help = "Sample, mail and redrive, when scaled out."

    def handle(self, **options: Any) -> None:
        from dashboard.runner import server, work, workers  # Here, so that --help need not load Celery's worker.

        app = workers.make_app()
        work.prepare()
        settings.PUBLIC_URL = settings.PUBLIC_URL or f"http://localhost:{server.DEFAULT_PORT}"
        workers.run_worker(app, self._announce)

    def _announce(self) -> None:
        self.stdout.write(
            f"A Queuewatch worker is running. Its alerts link to {settings.PUBLIC_URL}{reverse('overview')}"
        )
        self.stdout.flush()
