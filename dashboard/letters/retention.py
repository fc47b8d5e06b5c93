"""Erases our copies of letters that are no longer dead, or whose source has been removed."""

from django.conf import settings
from django.db import connection, transaction

from dashboard import sql
from dashboard.jobs.lease import Lease
from dashboard.letters.models import Cause, Index, Letter, Operation
from dashboard.letters.operations import PREVIEW_SECONDS

LETTERS_PER_ERASE = 2000
# A DLQ that something else empties would otherwise pile up a week of its traffic here.
MAX_GONE_LETTERS = 100_000
_PARTS = ("letters_payload", "letters_words")
# The large tables: each one's key, an order that an index has, and the condition for one DLQ's rows.
_BULK = (
    (
        "letters_item",
        "operation_id, letter_id",
        "operation_id, letter_id",
        "operation_id IN (SELECT id FROM letters_operation WHERE dlq_id = %s)",
    ),
    ("letters_letter", "id", "left_at, id", "dlq_id = %s"),
)


def erase(now: float) -> None:
    """The record of each operation stays."""
    Operation.objects.filter(started_at=None, created_at__lt=now - 2 * PREVIEW_SECONDS).delete()
    Operation.objects.filter(finished_at__lt=now - settings.KEEP_LETTERS_SECONDS).exclude(edited=None).update(
        edited=b""
    )
    busy = Operation.objects.filter(state=Operation.State.RUNNING).values("dlq_id")
    for dlq_id in Index.objects.exclude(pk__in=busy).values_list("pk", flat=True):
        left = Letter.objects.filter(dlq_id=dlq_id, left_at__isnull=False).values_list("id")
        expired = left.filter(left_at__lt=now - settings.KEEP_LETTERS_SECONDS)[:LETTERS_PER_ERASE]
        surplus = left.filter(state=Letter.State.GONE).order_by("-left_at")[MAX_GONE_LETTERS:][:LETTERS_PER_ERASE]
        erased = False
        for letters in (expired, surplus):
            while letters.all().exists():
                with transaction.atomic():  # Chosen in here, so that an undo cannot come between.
                    ids = list(letters.all())
                    for table in _PARTS:
                        sql.execute_many(f"DELETE FROM {table} WHERE letter_id = %s", ids)
                    sql.execute_many("DELETE FROM letters_letter WHERE id = %s", ids)
                erased = True
        if erased:  # A cause's title quotes its letters, so it goes with the last of them.
            with transaction.atomic():
                in_use = Letter.objects.filter(dlq_id=dlq_id).values("cause_id")
                Cause.objects.filter(dlq_id=dlq_id).exclude(id__in=in_use).delete()


def erase_source(lease: Lease) -> None:
    """All the letters of a source that has been removed, in steps short enough to hold nothing else up."""
    for dlq_id in list(Index.objects.filter(dlq__source_id=lease.target).values_list("pk", flat=True)):
        for table, key, order, condition in _BULK:
            chunk = f"SELECT {key} FROM {table} WHERE {condition} ORDER BY {order} LIMIT {LETTERS_PER_ERASE}"
            deleted = LETTERS_PER_ERASE
            while deleted == LETTERS_PER_ERASE:
                lease.check()
                with lease.writing(), connection.cursor() as cursor:
                    for part in _PARTS if table == "letters_letter" else ():
                        cursor.execute(f"DELETE FROM {part} WHERE letter_id IN ({chunk})", [dlq_id])
                    cursor.execute(f"DELETE FROM {table} WHERE ({key}) IN ({chunk})", [dlq_id])
                    deleted = cursor.rowcount
