import time

from prometheus_client.parser import text_string_to_metric_families

from dashboard.queues.models import Source


def scrape(api):
    """Each metric's values, by queue or else by whatever else labels them."""
    reply = api.client.get("/metrics")
    assert reply["Content-Type"].startswith("text/plain; version=0.0.4")
    samples = [sample for family in text_string_to_metric_families(reply.text) for sample in family.samples]
    assert len({(each.name, *each.labels.items()) for each in samples}) == len(samples)
    found = {}
    for name, labels, value, *_ in samples:
        found.setdefault(name.removeprefix("queuewatch_"), {})[labels.get("queue", "".join(labels.values()))] = value
    return found


def test_numbers_are_given_without_touching_the_broker_and_unknown_ones_are_left_out(api, shop, lists):
    api.post("/rules", name="Backlog", metric="depth", above=2)
    shop.sample()
    lists.client.config_resetstat()
    found = scrape(api)
    assert lists.client.info("commandstats").keys() <= {"cmdstat_config|resetstat"}
    assert found["queue_depth"] == {"jobs": 3, "jobs:dlq": 12, "other": 1}
    assert found["queue_dead"] == {"jobs:dlq": 12}
    assert "queue_retrying" not in found
    assert found["queue_lower_bound"]["jobs"] == 1
    assert (found["source_up"], found["alerts"]) == ({"shop": 1}, {"firing": 1, "pending": 0})
    assert found["stalled"].keys() >= {"sampling", "delivery"}


def test_old_or_failed_readings_give_no_numbers(api, shop):
    for trouble in ({"sampled_at": time.time() - 3600}, {"sampled_at": time.time(), "error": "Connection refused."}):
        Source.objects.update(**trouble)
        found = scrape(api)
        assert [name for name in found if name.startswith("queue_")] == ["queue_up"]
        assert {*found["queue_up"].values(), found["source_up"]["shop"]} == {0}


def test_any_name_stays_a_label(api, watch, lists):
    for name in (b'a"} 1\nb{', b"back\\n", b"\xff", b"\\xff", "注文 / x".encode()):
        lists.put(name, b"x")
    watch(lists, 'say "hi" \\').sample()
    found = scrape(api)
    assert found["queue_depth"].keys() == {'a"} 1\\x0ab{', "back\\n", "\\xff", "注文 / x"}
    assert found["source_up"] == {'say "hi" \\': 1}


def test_monitors_may_use_any_host_name_and_nobody_else_may(api, caplog):
    paths = ("/healthz", "/metrics", "/api/v1/queues", "/login/")
    assert [api.client.get(path, headers={"Host": "web-2:8470"}).status_code for path in paths] == [200, 200, 400, 400]
    assert caplog.records == []
