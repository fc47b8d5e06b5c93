"""What every kind of queue must do."""

import json
import subprocess
import sys
from contextlib import closing

import pytest

from collectors import open_collector
from tests.support.waiting import until
from tests.support.watching import read


@pytest.fixture(params=["lists", "streams", "celery", "sqs", "sqs_fifo"])
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def collector(broker):
    with closing(open_collector(broker.url, broker.options)) as made:
        yield made


def jobs(readings, name="jobs"):
    return readings.get(name) or readings[f"{name}.fifo"]


def test_an_empty_source_has_no_queues(collector):
    assert read(collector) == {}


def test_a_queue_is_found_with_no_configuration(broker, collector):
    broker.put("jobs", b"1", b"2", b"3")
    [reading] = read(collector).values()
    assert (reading.queue.kind, reading.depth, reading.error, reading.queue.is_dlq) == (broker.kind, 3, "", False)
    assert "depth" not in reading.lower_bounds


def test_a_queue_made_later_is_found(broker, collector):
    read(collector)
    broker.put("jobs", b"1")
    assert jobs(until(lambda: read(collector))).depth == 1


def test_reserved_messages_are_in_flight_and_not_waiting(broker, collector):
    broker.put("jobs", b"1", b"2", b"3", b"4", b"5")
    read(collector)
    broker.reserve("jobs", 2)
    [reading] = read(collector).values()
    assert (reading.depth, reading.in_flight) == (3, 2)


def test_a_drained_queue_reads_zero_and_survives_a_restart(broker, collector):
    broker.put("jobs", b"1")
    before = jobs(read(collector)).queue
    broker.take("jobs")
    assert jobs(read(collector)).depth == 0
    with closing(open_collector(broker.url, broker.options, json.loads(json.dumps(collector.memory())))) as restarted:
        after = jobs(read(restarted))
    assert (after.depth, after.queue.key, after.queue.group) == (0, before.key, before.group)


def test_a_work_queue_links_to_its_dlq(broker, collector):
    broker.kill("jobs", b"1", b"2")
    broker.put("jobs", b"3")
    readings = read(collector)
    work, dlq = jobs(readings), jobs(readings, broker.dlq_name("jobs"))
    assert (work.queue.dlq_key, work.queue.is_dlq, work.depth) == (dlq.queue.key, False, 1)
    assert (dlq.queue.is_dlq, dlq.depth) == (True, 2)
    assert bool(dlq.queue.access) != bool(dlq.queue.note), "Either its letters can be read, or it says why not."


def test_watching_changes_nothing(broker, collector):
    broker.kill("jobs", b"dead")
    broker.put("jobs", b"1", b"2", b"3")
    before = broker.fingerprint()
    for _ in range(3):
        read(collector)
    assert broker.fingerprint() == before
    assert broker.take("jobs") == [b"1", b"2", b"3"]


def test_collectors_import_no_django():
    program = "import collectors, sys; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
