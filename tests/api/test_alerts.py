from tests.support.alerting import tell

BACKLOG = {"name": "Backlog", "queues": "job*", "metric": "depth", "above": 2}


def test_a_rule_fires_strictly_above_and_is_acknowledged(api, shop, mailbox):
    rule = api.post("/rules", **BACKLOG | {"above": 3, "recipients": ["ops@example.com"]})
    shop.sample()
    assert api.items("/alerts") == []
    assert api.call("PATCH", f"/rules/{rule['id']}", {"above": 2}) == rule | {"above": 2}
    shop.sample()
    [alert] = api.items("/alerts", state="Firing")
    assert (alert["rule"], alert["queue"], alert["queue_id"], alert["fired_with"]) == (
        "Backlog",
        "jobs",
        shop.jobs,
        "depth 3",
    )
    tell()
    assert [mail["To"] for mail in mailbox.mails] == ["ops@example.com"]
    assert api.post(f"/alerts/{alert['id']}/acknowledge")["acknowledged_by"] == "admin"
    silence = api.post("/silences", alert_id=alert["id"], scope="rule", seconds="2h", reason="Known")
    assert (silence["queue_id"], api.get(f"/alerts/{alert['id']}")["silenced"]) == (None, True)
    api.call("DELETE", f"/rules/{rule['id']}", status=204)
    assert api.get("/rules")["count"] == 0


def test_a_rule_is_read_as_on_its_page_and_can_be_sent_back(api):
    typed = {"metric": " Age", "above": "15m", "clear_below": 60.0, "for_seconds": 0, "recipients": "a@b.co; c@d.co"}
    rule = api.post("/rules", name="Old", **typed)
    assert [rule[name] for name in (*typed, "queues")] == ["age", 900, 60, 0, ["a@b.co", "c@d.co"], "*"]
    assert api.call("PUT", f"/rules/{rule['id']}", rule) == rule == api.get(f"/rules/{rule['id']}")
    assert api.post("/rules", **BACKLOG | {"above": 0})["above"] == 0
    assert api.post("/rules", **BACKLOG | {"queues": ["jobs", "mail*"]})["queues"] == "jobs, mail*"
    bad = {"above": -1, "clear_below": 9, "metric": "size", "recipients": ["ops"], "runbook_url": "javascript:x"}
    for field, value in (bad | {"name": "", "for_seconds": "soon", "channels": [1], "above ": 1}).items():
        assert api.refused("POST", "/rules", BACKLOG | {field: value}).keys() == {field}


def test_a_queue_has_its_own_threshold_and_a_rule_can_be_tried(api, shop):
    rule = api.post("/rules", **BACKLOG)
    tried = api.post("/rules/try", **BACKLOG, range="3h")
    assert (tried["queue_ids"], [each["end"] for each in tried["firings"]]) == ([shop.jobs], [None])
    path = f"/rules/{rule['id']}/overrides"
    api.call("PUT", f"{path}/{shop.jobs}", {"above": "1k"})
    assert api.items(path) == [{"queue_id": shop.jobs, "above": 1000}]
    assert api.post("/rules/try", **rule)["firings"] == []
    shop.sample()
    assert api.items("/alerts") == []
    api.call("DELETE", f"{path}/{shop.jobs}")
    shop.sample()
    assert api.get("/alerts")["count"] == 1


def test_a_silence_set_ahead_holds_the_mail_until_it_is_ended(api, shop, mailbox):
    api.post("/rules", **BACKLOG)
    assert api.refused("POST", "/silences", {"seconds": 60, "reason": "Deploy"}).keys() == {"alert_id"}
    silence = api.post("/silences", queue_id=shop.jobs, seconds=600, reason="Deploy")
    assert api.items("/silences") == [silence]
    shop.sample()
    tell()
    assert mailbox.mails == []
    api.call("DELETE", f"/silences/{silence['id']}")
    tell()
    assert len(mailbox.mails) == 1
    assert [each["action"] for each in api.items("/audit", kind="silences")] == ["silence ended", "silence added"]


def test_a_test_mail_arrives_and_a_channels_url_never_shows(api, mailbox):
    body = {"name": "Hook", "url": f"json://user:hunter2@127.0.0.1:{mailbox.port}/x", "for_all_rules": False}
    channel = api.post("/channels", **body)
    assert api.post("/rules", **BACKLOG, channels=[channel["id"]])["channels"] == [channel["id"]]
    refusals = [api.refused("POST", "/channels", each) for each in (body, {"name": "B", "url": "hunter2"})]
    assert [list(each) for each in refusals] == [["name"], ["url"]]
    assert "hunter2" not in str([refusals, api.get("/channels"), api.get("/audit")])
    api.call("DELETE", f"/channels/{channel['id']}")
    assert api.post("/deliveries/test") == {"recipients": ["admin@example.com"]}
    tell()
    assert mailbox.subjects == [each["subject"] for each in api.items("/deliveries") if each["sent_at"]] != []


def test_a_runbook_may_be_on_a_short_host_and_may_not_have_a_password(api):
    assert api.post("/rules", **BACKLOG, runbook_url="http://go/jobs")["runbook_url"] == "http://go/jobs"
    refusal = api.refused("POST", "/rules", BACKLOG | {"runbook_url": "https://me:hunter2@example.com/"})
    assert "password" in refusal["runbook_url"]
