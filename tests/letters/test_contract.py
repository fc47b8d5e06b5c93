"""What every DLQ that can be read must do."""

import pytest

from dashboard.accounts.models import AuditEntry
from dashboard.letters import operations
from dashboard.letters.models import Letter
from tests.support.watching import tally


@pytest.fixture(params=["lists", "celery", "sqs", "rpush_lists", "valkey_lists"])
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def watched(broker, watch):
    return watch(broker)


def bodies(count, word="letter"):
    return [f"{word}-{number:03}".encode() for number in range(count)]


def fill(broker, watched, dead):
    broker.kill("jobs", *dead)
    return watched.index(broker.dlq_name("jobs"))


def test_every_message_becomes_one_searchable_letter_and_stays_in_the_dlq(broker, watched):
    dlq = fill(broker, watched, bodies(250))
    watched.index(dlq.info.name)
    assert len(watched.letters(dlq)) == 250
    assert len(watched.letters(dlq, "LETTER-12")) == 10
    assert sorted(broker.take(dlq.info.name)) == bodies(250)


def test_a_redrive_returns_every_letter_once(broker, watched):
    dead = [*bodies(60), b"twin", b"twin", "日本語 \N{PACKAGE}".encode()]
    dlq = fill(broker, watched, dead)
    assert tally(watched.carry_out(watched.preview(dlq, "redrive"))) == ("done", {"done": 63})
    assert sorted(broker.take("jobs")) == sorted(dead)
    assert (watched.sample()[dlq.info.name].dead, watched.letters(dlq)) == (0, [])


def test_a_selection_leaves_the_others_in_their_order(broker, watched):
    dead = bodies(40)
    dlq = fill(broker, watched, dead)
    chosen = [watched.letters(dlq, body.decode())[0].pk for body in dead[1::3]]
    assert tally(watched.carry_out(watched.preview(dlq, "redrive", ids=chosen))) == ("done", {"done": 13})
    assert sorted(broker.take("jobs")) == dead[1::3]
    assert broker.take(dlq.info.name) == [body for body in dead if body not in dead[1::3]]


def test_a_purge_takes_only_what_was_previewed(broker, watched):
    dlq = fill(broker, watched, bodies(5))
    purge = watched.preview(dlq, "purge")
    fill(broker, watched, bodies(3, "late"))
    assert tally(watched.carry_out(purge)) == ("done", {"done": 5})
    assert len(watched.letters(dlq)) == 3
    assert (broker.take("jobs"), broker.take(dlq.info.name)) == ([], bodies(3, "late"))


def test_a_purge_can_be_undone_and_the_held_letters_redriven(broker, watched):
    dlq = fill(broker, watched, bodies(4, "poison") + bodies(6))
    purge = watched.carry_out(watched.preview(dlq, "purge", "poison"))
    assert watched.sample()["jobs"].dead == 6
    assert tally(watched.resume(operations.undo("second", purge))) == ("done", {"done": 4})
    assert watched.sample()["jobs"].dead == 10
    assert [letter.state for letter in watched.letters(dlq, "poison")] == ["held"] * 4
    assert tally(watched.carry_out(watched.preview(dlq, "redrive"))) == ("done", {"done": 10})
    assert sorted(broker.take("jobs")) == bodies(6) + bodies(4, "poison")
    assert watched.sample()["jobs"].dead == 0
    record = set(AuditEntry.objects.values_list("actor", "action"))
    assert record >= {("tester", "purge started"), ("tester", "purge done"), ("second", "undo done")}


def test_a_double_click_and_an_overlapping_selection_send_each_letter_once(broker, watched):
    dlq = fill(broker, watched, bodies(20))
    first, second = watched.preview(dlq, "redrive", "letter-00"), watched.preview(dlq, "redrive")
    for operation in (first, first, second):
        operations.start("tester", operation)
    assert tally(watched.resume(second)) == ("done", {"done": 10, "missing": 10})
    assert tally(watched.carry_out(first)) == ("done", {"done": 10})
    assert sorted(broker.take("jobs")) == bodies(20)


def test_a_letter_that_someone_else_took_is_missing_and_not_sent(broker, watched):
    dlq = fill(broker, watched, bodies(3))
    redrive = watched.preview(dlq, "redrive")
    broker.take(dlq.info.name)
    assert tally(watched.carry_out(redrive)) == ("done", {"missing": 3})
    assert broker.take("jobs") == []
    assert set(Letter.objects.values_list("state", flat=True)) == {"gone"}


def test_the_next_read_notices_letters_that_are_gone(broker, watched):
    dlq = fill(broker, watched, bodies(3))
    broker.take(dlq.info.name)
    fill(broker, watched, [b"new"])
    assert len(watched.letters(dlq)) == len(watched.letters(dlq, "new")) == 1


def test_cancelling_before_the_first_batch_moves_nothing(broker, watched):
    dlq = fill(broker, watched, bodies(3))
    redrive = watched.preview(dlq, "redrive")
    operations.start("tester", redrive)
    operations.cancel("tester", redrive)
    assert tally(watched.resume(redrive)) == ("cancelled", {})
    assert broker.take(dlq.info.name) == bodies(3)
