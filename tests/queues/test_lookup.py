import shlex

import pytest

from dashboard.letters import search, terminal
from dashboard.queues import lookup


def test_a_name_that_is_another_queues_id_is_never_guessed(lists, watch):
    lists.kill("jobs", b"a")
    watched = watch(lists)
    number = str(watched.sample()["jobs:dlq"].id)
    lists.kill(number, b"a")
    assert number in watched.sample()
    with pytest.raises(lookup.NoSuchQueue, match="could be any of these"):
        terminal.dlq_named([watched.source], number)


def test_spaces_around_a_name_may_be_its_own(lists, watch):
    for name in ("jobs", "jobs ", " mail"):
        lists.put(name, b"a")
    watched = watch(lists)
    watched.sample()
    found = [lookup.queue_named([watched.source], typed).title for typed in ("jobs", "jobs ", "Mail")]
    assert found == ["jobs", "jobs ", " mail"]


def test_the_search_offered_for_a_shared_dlq_finds_that_queues_letters(sidekiq, watch):
    sidekiq.kill("a b", b"one")
    sidekiq.kill("a", b"two")
    watched = watch(sidekiq)
    dlq = watched.index("dead")
    with pytest.raises(lookup.NoSuchQueue, match="shares its DLQ") as refusal:
        terminal.dlq_named([watched.source], "a b")
    query = shlex.split(str(refusal.value).partition("--query")[2])[0]
    [letter] = search.dead_letters(dlq.id, query)
    assert b"one" in bytes(letter.payload.body)
