import random
import time
from contextlib import closing

import pytest

from collectors import open_collector
from collectors.redis import backlog
from collectors.redis import streams as reader
from tests.support.watching import read, read_once


def test_each_group_has_its_own_backlog(streams):
    streams.put("events", *[b"x"] * 100)
    streams.client.xgroup_create("events", "audit", 0)
    [(_, entries)] = streams.reserve("events", 10)
    streams.client.xack("events", "workers", *(entry_id for entry_id, _ in entries[:7]))
    with closing(open_collector(streams.url)) as collector:
        collector.discover()
        groups = {each.queue.group: (each.depth, each.in_flight) for each in collector.read()}
    assert groups == {b"workers": (90, 3), b"audit": (100, 0)}


def test_a_deleted_entry_is_not_backlog(streams):
    streams.put("events", b"1", b"2", b"3")
    streams.reserve("events", 1)
    streams.client.xdel("events", streams.client.xrange("events")[1][0])
    assert streams.client.xinfo_groups("events")[0]["lag"] is None
    assert read_once(streams.url)["events"].depth == 1


def test_age_is_that_of_the_first_undelivered_entry(streams):
    now = int(time.time())
    streams.put("events")
    for age in (300, 120, 5):
        streams.client.xadd("events", {"a": 1}, f"{(now - age) * 1000}-0")
    streams.reserve("events", 1)
    reading = read_once(streams.url)["events"]
    assert reading.oldest_by == reading.oldest_after == now - 120


def test_ids_that_are_not_times_give_no_age(streams):
    streams.put("events")
    streams.client.xadd("events", {"a": 1}, "7-0")
    reading = read_once(streams.url)["events"]
    assert (reading.depth, reading.oldest_by) == (1, None)


def test_length_is_not_taken_for_backlog_without_a_group(streams):
    streams.client.xadd("events", {"a": 1})
    reading = read_once(streams.url)["events"]
    assert reading.depth is None
    assert "no consumer group" in reading.queue.note


def test_a_long_backlog_is_a_lower_bound_until_it_is_counted(streams):
    total = backlog.ENTRIES_PER_PAGE * backlog.PAGES_PER_SAMPLE + 700
    streams.put("events", b"x", b"x", b"x")
    streams.reserve("events", 3)
    streams.client.xtrim("events", 2, approximate=False)
    streams.client.eval("for i = 1, ARGV[1] do redis.call('XADD', 'events', '*', 'a', i) end", 0, total)
    with closing(open_collector(streams.url)) as collector:
        first, second = read(collector)["events"], read(collector)["events"]
    assert first.depth < total
    assert first.lower_bounds == ("depth",)
    assert (second.depth, second.lower_bounds) == (total, ())


def test_a_poison_entry_shows_in_the_in_flight_age_with_its_consumer_and_deliveries(streams):
    streams.put("events")
    poison = streams.client.xadd("events", {"job": '{"n": 1}'}, f"{int(time.time() - 4000) * 1000}-0")
    streams.reserve("events", 1)
    streams.client.xadd("events", {"task": "resize"})
    with closing(open_collector(streams.url)) as collector:
        assert time.time() - read(collector)["events"].in_flight_since < 5
        for _ in range(3):
            streams.client.xclaim("events", "workers", "two", 0, [poison])
        reading = read(collector)["events"]
        peek = collector.peek(reading.queue)
    assert (round(time.time() - reading.in_flight_since, -2), reading.consumers) == (4000, 2)
    assert [(each.summary, each.holder, each.deliveries) for each in peek.in_flight] == [('{"job":{"n": 1}}', "two", 4)]
    assert (peek.mix, sorted(name for name, _ in peek.consumers)) == ([("resize", 1)], ["one", "two"])


@pytest.mark.parametrize(("keep", "warned"), [(7, False), (4, True)])
def test_trimming_past_a_group_is_a_finding(streams, keep, warned):
    streams.put("events", *[b"x"] * 10)
    [(_, entries)] = streams.reserve("events", 3)
    streams.client.xack("events", "workers", *(entry_id for entry_id, _ in entries))
    streams.client.xtrim("events", keep, approximate=False)
    reading = read_once(streams.url)["events"]
    assert (reading.depth, reader.TRIMMED in reading.queue.findings) == (keep, warned)


@pytest.mark.parametrize("server", ["streams", "valkey_streams"])
@pytest.mark.parametrize("seed", range(6))
def test_backlog_is_true_through_any_mix_of_trims_deletes_and_rewinds(request, server, seed):
    streams = request.getfixturevalue(server)
    client, dice = streams.client, random.Random(seed)
    streams.put("events", b"x")

    def any_id():
        return dice.choice(client.xrange("events") or [(b"0-1",)])[0]

    def add():
        client.eval("for i = 1, ARGV[1] do redis.call('XADD', 'events', '*', 'a', i) end", 0, dice.choice([1, 40, 700]))

    steps = [
        *[add] * 3,
        *[lambda: streams.reserve("events", dice.choice([1, 30, 600]))] * 3,
        lambda: client.xdel("events", any_id()),
        lambda: client.xtrim("events", dice.choice([0, 50, 1500]), approximate=False),
        lambda: client.xgroup_setid("events", "workers", any_id()),
    ]
    with closing(open_collector(streams.url)) as collector:
        for _ in range(80):
            for step in dice.choices(steps, k=dice.randint(1, 3)):
                step()
            unread = client.xrange("events", b"(" + client.xinfo_groups("events")[0]["last-delivered-id"])
            reading = read(collector)["events"]
            assert reading.depth == len(unread)
            assert reading.oldest_by == (int(unread[0][0].split(b"-")[0]) / 1000 if unread else None)
