"""What the code counts on from either database."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import DatabaseError, connection, transaction

from dashboard import outages, sql
from dashboard.accounts.audit import audit
from dashboard.accounts.models import AuditEntry
from dashboard.alerts.models import Rule
from dashboard.queues import status


def in_threads(*functions):
    def run(function):
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


def test_transactions_that_read_and_then_write_lose_no_update(transactional_db):
    rule = Rule.objects.create(name="counter")

    def add():
        for _ in range(20):
            with transaction.atomic():
                Rule.objects.update(above=Rule.objects.get().above + 1)

    in_threads(*[add] * 12)  # More than a process has connections.
    rule.refresh_from_db()
    assert rule.above == 240


def test_a_lone_write_cannot_come_between_a_transactions_read_and_its_write(transactional_db):
    Rule.objects.create(name="before")
    has_read, has_written = threading.Event(), threading.Event()

    @transaction.atomic
    def edit():
        rule = Rule.objects.get()
        has_read.set()
        assert not has_written.wait(0.3)
        rule.save()

    def rename():
        has_read.wait()
        Rule.objects.update(name="after")
        has_written.set()

    in_threads(edit, rename)
    assert Rule.objects.get().name == "after"


def test_json_keeps_its_order_its_nul_and_half_a_surrogate_pair(db):
    detail = {"zebra": "a\0b", "ant": "\ud83d", "big": 10**30}
    audit("tester", "noted", "it", **detail)
    assert list(AuditEntry.objects.get().detail.items()) == list(detail.items())


def test_any_integer_field_holds_64_bits_and_any_text_field_any_length(db):
    Rule.objects.create(name="n" * 5000, for_seconds=2**62)
    assert Rule.objects.values_list("name", "for_seconds").get() == ("n" * 5000, 2**62)


def test_a_queue_may_have_any_key_and_is_not_written_again_for_it(watch, lists):
    keys = [b"nul\0key", b"\xff\xfe", b"Jobs", b"jobs", bytes(range(256)).hex().encode() * 20]
    for key in keys:
        lists.put(key, b"x")
    watched = watch(lists)
    watched.sample()
    queues = status.of_source(watched.source).values()
    assert sorted(queue.info.key for queue in queues) == sorted(keys)
    revision = watched.source.revision
    watched.sample()
    assert watched.source.revision == revision


def test_search_folds_case_and_takes_its_signs_literally(watch, lists):
    bodies = ["STRASSE İ ΣΊΣΥΦΟΣ", "100% a_b back\\slash", "100 axb\0nul", "city=東京都", "city=東京 "]
    lists.kill("jobs", *(body.encode() for body in bodies))
    watched = watch(lists)
    dlq = watched.index("jobs:dlq")
    found = {"straße": 0, "σίσυφος": 0, "100%": 1, "a_b": 1, "k\\s": 1, "nul": 2, "city=東京": 4}
    for query, number in found.items():
        assert [bytes(each.payload.body).decode() for each in watched.letters(dlq, query)] == [bodies[number]]


def test_a_bad_statement_is_not_taken_for_an_outage(client, transactional_db):
    with pytest.raises(DatabaseError) as failure:
        sql.select("SELECT nothing FROM nowhere", [])
    assert not outages.is_of_database(failure.value)
    assert client.get("/healthz").status_code == 200
