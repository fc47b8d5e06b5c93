import json

import pytest

from tests.support.scripting import Script


@pytest.fixture
def api(transactional_db):
    return Script("admin")


@pytest.fixture
def shop(watch, lists):
    """A source with a backlog, and twelve letters: eight of one cause and four of another."""
    lists.put("jobs", b"a", b"b", b"c")
    lists.put("other", b"a")
    errors = ("Timeout" if n % 3 else f"KeyError: {n}" for n in range(12))
    lists.kill("jobs", *(json.dumps({"n": n, "error": error, "token": "hunter2"}) for n, error in enumerate(errors)))
    watched = watch(lists, "shop")
    watched.dlq = watched.index("jobs:dlq").id
    watched.jobs, watched.other = (watched.sample()[name].id for name in ("jobs", "other"))
    return watched
