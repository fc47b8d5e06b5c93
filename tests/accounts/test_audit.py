import re

from dashboard.accounts.audit import KINDS, entries
from dashboard.accounts.models import AuditEntry
from dashboard.alerts.models import Alert
from tests.support.product import PASSWORD


def actions(client, **filters):
    return re.findall(r'<td class="action">(?:<a [^>]+>)?([^<]+)', client.get("/audit/", filters).text)


def test_every_kind_of_deed_is_recorded_without_secrets_and_can_be_filtered(team, lists, restricted, watch):
    admin, operator = team["admin"], team["operator"]
    lists.kill("jobs", b'{"password": "hunter2"}')
    team["anyone"].post("/login/", {"username": "viewer", "password": PASSWORD})
    admin.post("/rules/new/", {"name": "Dead", "metric": "dead", "runbook_url": "https://example.com/?token=hunter2"})
    watched = watch(restricted("~* +@all"))
    dlq = watched.index("jobs:dlq")
    operator.post(f"/alerts/{Alert.objects.get().pk}/", {"scope": "alert", "seconds": "1h", "reason": "<b>Known</b>"})
    operator.post(f"/letters/{watched.letters(dlq)[0].pk}/reveal/")
    operator.post(f"/queues/{dlq.id}/export/", {"q": "password=hunter2"})
    operator.post(
        operator.post(f"/queues/{dlq.id}/preview/", {"do": "purge all", "q": "password=hunter2"}).url + "start/"
    )

    assert {kind: actions(admin, kind=kind) for kind in KINDS} == {
        "logins": ["Login succeeded"],
        "users": ["User added"] * 3,
        "sources": ["Source added"],
        "rules": ["Rule added"],
        "silences": ["Silence added"],
        "reveals": ["Letter revealed"],
        "exports": ["Letters exported"],
        "operations": ["Purge started"],
    }
    assert sum(entries(kind=kind).count() for kind in KINDS) == AuditEntry.objects.count()
    assert not re.search(f"hunter2|s3cret|{PASSWORD}", repr(list(AuditEntry.objects.values())))
    assert "reason: &lt;b&gt;Known" in admin.get("/audit/").text
    assert actions(admin, actor=" OPERATOR", q="JOBS:dlq letter") == ["Letters exported", "Letter revealed"]
    AuditEntry.objects.filter(action="rule added").update(at=1_000_000_000)
    assert actions(admin, before="1H ago") == actions(admin, after="2001-09-09", before="2001-09-10") == ["Rule added"]
    assert "is not a time such as" in admin.get("/audit/", {"after": "soon"}).text
