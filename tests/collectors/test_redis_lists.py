import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collectors import open_collector
from collectors.contract import BrokerError
from collectors.redis.arrivals import Arrivals
from tests.support.watching import read, read_once


@pytest.fixture
def collector(redis_url):
    with closing(open_collector(redis_url)) as made:
        yield made


@pytest.mark.parametrize("name", ["jobs:dlq", "jobs.dlq", "jobs-dlq", "jobs_DLQ", "dlq:jobs", "jobs:dead-letter"])
def test_a_dlq_is_known_by_name_and_reveals_its_empty_queue(lists, name):
    lists.put(name, b"x")
    readings = read_once(lists.url)
    assert readings[name].queue.is_dlq
    assert (readings["jobs"].depth, readings["jobs"].queue.dlq_key) == (0, name.encode())


@pytest.mark.parametrize("name", ["jobs:failed", "jobs:dead", "dlq", "jobsdlq"])
def test_a_name_that_may_be_real_work_is_no_dlq(lists, name):
    lists.put(name, b"x")
    assert [reading.queue.is_dlq for reading in read_once(lists.url).values()] == [False]


def test_in_flight_is_unknown_without_a_processing_list(lists):
    lists.put("jobs", b"x")
    assert read_once(lists.url)["jobs"].in_flight is None


def test_a_processing_list_alone_is_its_queue(lists):
    lists.put("jobs:processing", b"x")
    assert {name: (each.depth, each.in_flight) for name, each in read_once(lists.url).items()} == {"jobs": (0, 1)}


def test_other_types_are_not_queues(lists):
    lists.client.set("jobs", "a string")
    lists.client.hset("cache", "a", "b")
    lists.put("jobs:dlq", b"x")
    assert list(read_once(lists.url)) == ["jobs:dlq"]


def test_a_name_that_is_not_text_is_shown_escaped(lists):
    lists.put(b"\xff\x1b[2J\n\x00q", b"x")
    [reading] = read_once(lists.url).values()
    assert (reading.queue.name, reading.queue.key) == (r"\xff\x1b[2J\x0a\x00q", b"\xff\x1b[2J\n\x00q")


def test_a_backlog_from_before_us_has_only_a_lower_bound(lists, collector):
    lists.put("jobs", b"old")
    first = read(collector)["jobs"]
    time.sleep(0.05)
    second = read(collector)["jobs"]
    assert (second.oldest_by, second.oldest_after) == (first.oldest_by, None)


def test_age_is_bracketed_on_a_moving_queue(lists, collector):
    lists.put("jobs", b"old")
    read(collector)
    lists.put("jobs", b"second")
    enqueued = time.time()
    for number in range(3):
        read(collector)
        lists.put("jobs", b"later %d" % number)
    lists.client.rpop("jobs")
    reading = read(collector)["jobs"]
    assert reading.oldest_after <= enqueued <= reading.oldest_by < enqueued + 1


def test_identical_messages_do_not_pass_for_one_that_is_stuck(lists, collector):
    lists.put("jobs", *[b"tick"] * 3)
    read(collector)
    lists.take("jobs")
    lists.put("jobs", *[b"tick"] * 3)
    enqueued = time.time()
    assert read(collector)["jobs"].oldest_by >= enqueued


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=300), st.integers(0, 20))
def test_the_true_age_is_always_within_the_bounds(traffic, backlog):
    arrivals, waiting = Arrivals(), [-100.0] * backlog
    arrivals.look(backlog, backlog, 0, 0)
    for now, (pushed, popped) in enumerate(traffic, 1):
        waiting = (waiting + [now - 0.5] * pushed)[popped:]
        by, after = arrivals.look(len(waiting), min(pushed, len(waiting)), now, now)
        assert (by is None) == (not waiting)
        if waiting:
            assert waiting[0] <= by
            assert after is None if waiting[0] < 0 else after <= waiting[0] <= after + 1 + 0.02 * now


def test_a_key_closed_by_an_acl_does_not_hide_its_neighbours(lists, restricted):
    for name in ("open:1", "secret", "open:2"):
        lists.put(name, b"x")
    readings = read_once(restricted("~open:* +@read +@transaction +@connection"))
    assert (readings["open:1"].depth, readings["open:2"].depth, readings["secret"].depth) == (1, 1, None)
    assert "permissions" in readings["secret"].error


def test_counts_need_only_read_commands(celery, streams, restricted):
    celery.put("tasks", b"x")
    streams.put("events", b"x", b"y")
    assert {name: each.depth for name, each in read_once(restricted("~* +@read")).items()} == {"tasks": 1, "events": 2}


def test_a_wrong_password_is_named_and_not_shown(restricted):
    with pytest.raises(BrokerError, match="password") as raised:
        read_once(restricted("~* +@all").replace("s3cret", "wr0ng"))
    assert "wr0ng" not in str(raised.value)
