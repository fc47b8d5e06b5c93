import time
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dashboard.display import rfc3339
from dashboard.queues.history import TIERS, Window
from dashboard.queues.models import Gap, Point, Source


def test_queues_have_the_promised_fields_and_unknown_is_null(api, shop):
    listed = api.get("/queues")
    jobs, dlq, other = listed["items"]
    assert listed["count"] == 3
    expected = {"source": "shop", "name": "jobs", "namespace": "", "group": "", "kind": "list", "is_dlq": False}
    expected |= {"id": shop.jobs, "dlq_id": shop.dlq, "depth": 3, "dead": 12, "error": None, "stale": False}
    assert expected.items() <= jobs.items()
    assert jobs.keys() >= {"in_flight", "scheduled", "in_flight_age_seconds", "consumers", "drain_seconds"}
    assert (other["dead"], dlq["is_dlq"], "age_seconds" in jobs["lower_bounds"]) == (None, True, True)
    assert datetime.fromisoformat(jobs["sampled_at"]).tzinfo == UTC
    assert jobs == shop.sample()["jobs"].as_json() | {name: jobs[name] for name in ("age_seconds", "sampled_at")}
    assert api.get(f"/queues/{shop.jobs}")["depth"] == 3


def test_lists_are_paged_and_filtered(api, shop):
    page = api.get("/queues", limit=1, offset=1)
    assert ([each["name"] for each in page["items"]], page["count"]) == (["jobs:dlq"], 3)
    assert api.get("/queues", limit=10_000, offset=5) == {"items": [], "count": 3}
    assert api.get("/queues", source=" SHOP", name="JOB*", is_dlq="false", kind="List")["count"] == 1
    assert api.refused("GET", "/queues", limit=10_001).keys() == {"limit"}
    assert api.refused("GET", "/queues", offset=-1).keys() == {"offset"}


def test_history_keeps_peaks_and_gaps_and_gives_a_work_queue_its_dead(api, shop):
    then = int(time.time()) // 10 * 10 - 600
    for queue_id, values in ((shop.jobs, {"depth": 90, "last_depth": 7}), (shop.dlq, {"dead": 4, "last_dead": 4})):
        Point.objects.create(queue_id=queue_id, step=10, at=then, **values)
    Gap.objects.create(source=shop.source, start=then + 15, end=then + 40)
    path = f"/queues/{shop.jobs}/history"
    points = api.items(path, start=rfc3339(then - 100), end=rfc3339(then + 45))
    assert [(each["at"], each["depth"], each["dead"]) for each in points] == [
        (rfc3339(then), 90, 4),
        (rfc3339(then + 10), 7, 4),
        (rfc3339(then + 40), 7, 4),
    ]
    assert points[0].keys() == {"at", "depth", "in_flight", "age_seconds", "dead"}
    assert api.items(path)[-1]["depth"] == 3
    assert api.get(path, start="7d")["step_seconds"] == 900
    unescaped = rfc3339(then + 3600).replace("Z", " 01:00")
    assert api.items(path, start=unescaped, end=then + 5) == points[:1]
    assert api.items(path, start="2999-01-01", end="2999-01-02") == []
    assert api.refused("GET", path, start="1h", end="2h").keys() == {"start"}
    assert "not a time" in api.refused("GET", path, end="soon")["end"]


@given(st.floats(-1e11, 1e11), st.floats(0, 1e11))
def test_any_period_gives_a_small_window_that_is_not_ahead(start, seconds):
    now = 1_800_000_003.5
    window = Window.between(start, start + seconds, now)
    assert 0 <= window.length <= 3000
    if now - max(TIERS.values()) <= start <= now:
        assert window.start <= start + window.step * (now - start > TIERS[window.step])
        assert window.end - window.step <= min(start + seconds, now) < window.end or not window.length


def test_a_peek_is_taken_by_the_next_sample_and_is_masked(api, watch, lists):
    lists.put("secrets", b'{"password": "hunter2"}')
    shop = watch(lists)
    path = f"/queues/{shop.sample()['secrets'].id}/peek"
    assert api.get(path)["at"] is None
    shop.sample()
    [waiting] = api.get(path)["waiting"]
    assert ("password" in waiting["summary"], "hunter2" in waiting["summary"]) == (True, False)


def test_a_source_is_added_tested_changed_and_removed_and_its_password_never_shows(api, restricted, lists):
    url = restricted("~* +@all")
    lists.put("jobs", b"a")
    assert api.post("/sources/test", url=url) == {"queues": 1}
    source = api.post("/sources", name="shop", url=url, options={"read_only": True, "exclude": ["a*", "b*"]})
    path = f"/sources/{source['id']}"
    assert (source["read_only"], source["options"]["exclude"], source["sample_seconds"]) == (True, "a*, b*", None)
    changed = api.call("PATCH", path, {"name": "store", "options": {"read_only": None}})
    assert (changed["name"], changed["options"]) == ("store", {"exclude": "a*, b*"})
    assert api.post(f"{path}/test") == {"queues": 1}
    wrong = api.refused("POST", "/sources/test", {"url": url.replace("s3cret", "s3cret-not")})
    assert wrong.keys() == {"url"}
    assert "s3cret" not in str([wrong, api.get("/sources"), api.get("/audit")])
    api.call("DELETE", path, status=204)
    api.call("GET", path, status=404)
    assert [each["action"] for each in api.items("/audit", kind="sources")] == [
        "source removed",
        "source updated",
        "source added",
    ]


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"url": "localhost"}, "url"),
        ({"name": "Shop"}, "name"),
        ({"name": "a\nb\x1b"}, "name"),
        ({"options": {"interval": "soon"}}, "options"),
        ({"options": {"colour": "red"}}, "options"),
        ({"options": {"exclude": "\0"}}, "options"),
    ],
)
def test_a_bad_source_names_its_field(api, shop, lists, body, field):
    assert api.refused("POST", "/sources", {"url": lists.url[:-1] + "1"} | body).keys() == {field}
    [source] = api.items("/sources")
    assert (source["queues"], source["sample_seconds"] > 0, Source.objects.count()) == (3, True, 1)


def test_a_query_is_read_as_people_write_it(api, shop):
    path = f"/queues/{shop.jobs}/history"
    for start, end in (("", ""), ("-1h", "now"), ("now-1h", "NOW")):
        assert api.items(path, start=start, end=end)[-1]["depth"] == 3
    assert len(api.items("/queues", limit="1,000", offset="", is_dlq="")) == 3
    assert api.items("/alerts", state="") == []


def test_a_finding_comes_with_what_to_paste(api, lists, watch):
    lists.put("jobs:failed", b"a")
    [finding] = api.get(f"/queues/{watch(lists).sample()['jobs:failed'].id}")["findings"]
    assert finding.endswith("option: jobs:failed=jobs")


def test_a_url_given_as_a_name_keeps_its_password_secret(api):
    url = "redis://:hunter2@127.0.0.1:1/0"
    assert "hunter2" not in str([api.post("/sources", url=url, name=url), api.get("/sources"), api.get("/audit")])
