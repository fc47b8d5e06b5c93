"""Deletes a source, in steps short enough to hold nothing else up, and the history of queues that are long gone."""

from django.db import transaction

from dashboard.accounts.audit import audit
from dashboard.jobs.lease import Lease
from dashboard.jobs.models import Job, Kind
from dashboard.jobs.schedule import schedule
from dashboard.live.topics import publish
from dashboard.queues.models import Point, Queue, Source
from dashboard.queues.sources import SourceError

KEEP_RETIRED_SECONDS = 90 * 86400


@transaction.atomic
def remove(actor: str, source: Source) -> None:
    """It is gone from sight at once. Its sampling job deletes it."""
    queues = Queue.objects.filter(source=source)
    if held := sum(queues.values_list("held", flat=True)):
        raise SourceError(f"Queuewatch holds the only copy of {held:,} of its letters. Redrive or purge them first.")
    if queues.filter(operation__state="running").exists():
        raise SourceError("An operation is running on one of its DLQs. Stop it, or let it finish.")
    audit(actor, "source removed", source.name, address=source.address)
    Job.objects.filter(kind=Kind.DLQ, target__in=queues.values("id")).delete()
    vacated = f"\n{source.pk}"  # Frees its name and address, which no user could type.
    Source.objects.filter(pk=source.pk).update(removed=True, name=vacated, address=vacated, sealed_url="")
    schedule(Kind.SAMPLE, source.pk)
    publish("queues")


def delete_source(lease: Lease) -> None:
    """Once its letters have been erased, which would be too many for one transaction."""
    for queue_id in list(Queue.objects.filter(source_id=lease.target).values_list("id", flat=True)):
        lease.check()
        with lease.writing():
            Queue.objects.filter(pk=queue_id).delete()
    with lease.writing():
        Source.everything.filter(pk=lease.target).delete()
        publish("alerts")


def forget_retired_queues(now: float) -> None:
    """Their rows stay, so that one that comes back keeps its id."""
    gone = Queue.objects.filter(retired=True, read_at__lt=now - KEEP_RETIRED_SECONDS)
    Point.objects.filter(queue__in=gone).delete()
