"""What there is to know of a letter."""

import orjson
from django.shortcuts import get_object_or_404

from collectors import formats
from dashboard.accounts.audit import audit
from dashboard.letters import operations
from dashboard.letters.models import Item, Letter, Operation, Payload
from dashboard.queues import status
from dashboard.queues.status import Status

HISTORY_SHOWN = 10


def has_letters(queue: Status) -> bool:
    """A queue that is no longer a DLQ keeps those that it had."""
    return queue.info.is_dlq or Letter.objects.filter(dlq_id=queue.id).exists()


def disclose(actor: str, letter_id: int, action: str) -> tuple[Payload, Status]:
    """For whatever shows its secrets, which is audited."""
    payload = get_object_or_404(Payload.objects.select_related("letter__cause"), pk=letter_id)
    dlq = status.of_queue(payload.letter.dlq_id)
    audit(actor, action, operations.subject_of(dlq), letter=letter_id)
    return payload, dlq


def parts(payload: Payload) -> dict[str, bytes]:
    """Decoded, with nothing masked. A part that it lacks is empty."""
    about = formats.describe(body := bytes(payload.body))
    return {
        "payload": about.content,
        "error": (about.error or payload.error).encode(),
        "traceback": about.traceback.encode(errors="backslashreplace"),
        "attributes": orjson.dumps(payload.attributes) if payload.attributes else b"",
        "raw": b"" if about.content is body else body,
    }


def history(letter: Letter) -> list[Item]:
    """What operations did to it, and the redrives of earlier letters that were this same message."""
    same = Letter.objects.filter(dlq_id=letter.dlq_id, left_at__gt=0, identity=letter.identity, id__lt=letter.pk)
    earlier = same.filter(state=Letter.State.REDRIVEN).order_by("-id").values_list("id", flat=True)[:HISTORY_SHOWN]
    started = Operation.objects.filter(dlq_id=letter.dlq_id).exclude(started_at=None).values("id")
    items = Item.objects.filter(operation_id__in=started, letter_id__in=[letter.pk, *earlier]).exclude(
        state=Item.State.PENDING
    )
    return list(items.select_related("operation").order_by("-operation__started_at")[:HISTORY_SHOWN])
