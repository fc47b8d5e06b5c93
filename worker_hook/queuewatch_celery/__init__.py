"""A dead-letter queue and publish times for Celery."""

from celery import Celery

from .stamp import stamp_tasks
from .step import DeadLetters

__all__ = ["install"]


def install(app: Celery) -> None:
    """Stamp the tasks that this app publishes, and have its workers keep the ones that finally fail."""
    if DeadLetters not in app.steps["consumer"]:
        app.steps["consumer"].add(DeadLetters)
        stamp_tasks(app)
