from contextlib import closing

from collectors import open_collector
from tests.support.brokers import CeleryOnRedis
from tests.support.waiting import until
from tests.support.watching import read, read_once
from tests.support.worker import worker


def depths(url):
    with closing(open_collector(url)) as collector:
        collector.discover()
        return sorted((each.queue.namespace, each.queue.name, each.queue.kind, each.depth) for each in collector.read())


def test_priorities_are_one_queue(celery):
    for count, priority in ((2, 0), (3, 3), (4, 6), (5, 9)):
        celery.put("celery", *[b"x"] * count, priority=priority)
    assert depths(celery.url) == [("", "celery", "celery", 14)]


def test_a_priority_first_used_later_is_counted_at_once(celery):
    celery.put("celery", b"x")
    with closing(open_collector(celery.url)) as collector:
        read(collector)
        celery.put("celery", b"x", priority=9)
        assert [reading.depth for reading in collector.read()] == [2]


def test_ten_priority_steps_with_a_custom_separator(redis_url):
    with closing(CeleryOnRedis(redis_url, priority_steps=list(range(10)), sep=":")) as celery:
        for priority in range(10):
            celery.put("app:feeds", b"x", priority=priority)
    assert depths(redis_url) == [("", "app:feeds", "celery", 10)]


def test_a_prefixed_queue_and_its_plain_namesake_are_two_queues(lists):
    with closing(CeleryOnRedis(lists.url, global_keyprefix="foo-")) as celery:
        celery.put("bar", *[b"x"] * 7)
    lists.put("bar", b"1", b"2", b"3")
    assert depths(lists.url) == [("", "bar", "list", 3), ("foo-", "bar", "celery", 7)]


def test_a_backlog_with_no_worker_is_listed_from_a_fresh_start(celery):
    celery.put("celery", *[b"x"] * 50)
    reading = read_once(celery.url)["celery"]
    assert (reading.depth, reading.in_flight) == (50, 0)
    assert not reading.consumers


def test_a_real_workers_empty_queues_are_listed_and_its_countdowns_are_scheduled(celery, tmp_path):
    with worker(celery.url, tmp_path, "--queues=idle,later", "--task-events"):
        celery.put("later", b"x", b"y", countdown=3600)
        until(lambda: celery.client.zcard("unacked_index") == 2)
        readings = read_once(celery.url)
    assert {name: (each.depth, each.in_flight, each.scheduled) for name, each in readings.items()} == {
        "idle": (0, 0, 0),
        "later": (0, 0, 2),
    }
