import pytest

from dashboard.letters.models import Operation
from dashboard.queues import sources
from tests.support.brokers import RedisStreams, Sidekiq
from tests.support.waiting import until


def calls(broker):
    return {name.removeprefix("cmdstat_") for name in broker.client.info("commandstats")}


def test_redis_gets_no_script_and_no_broadcast_until_the_source_is_writable(celery, watch, admin):
    celery.put("reports", b"waiting")
    celery.kill("reports", b"dead")
    for other in (Sidekiq(celery.url), RedisStreams(celery.url)):
        other.put(other.kind, b"waiting")
        other.kill(other.kind, b"dead")
    celery.client.sadd("_kombu.binding.celery.pidbox", "\x06\x16\x06\x16worker@host.celery.pidbox")
    before = celery.fingerprint()
    celery.client.config_resetstat()
    watched = watch(f"{celery.url}?read_only=yes")
    assert [len(watched.letters(watched.index(name))) for name in ("reports.dlq", "dead", "stream:dlq")] == [1, 1, 1]
    assert "Not asked" in admin.get(f"/sources/{watched.source.pk}/").text
    assert (calls(celery) & {"eval", "evalsha", "publish"}, celery.fingerprint()) == (set(), before)
    sources.update("tester", watched.source, "", "writable", {})
    until(lambda: watched.sample() and calls(celery) >= {"eval", "publish"})


@pytest.mark.parametrize("kind", ["lists", "sqs"])
def test_pages_say_so_and_offer_nothing_that_would_be_refused(request, watch, team, kind):
    broker, operator = request.getfixturevalue(kind), team["operator"]
    broker.kill("jobs", b'{"n": 1}')
    watched = watch(broker, "shop")
    dlq = watched.index(broker.dlq_name("jobs"))
    [letter], earlier = watched.letters(dlq), watched.preview(dlq, "purge")
    paths = ("/sources/", f"/queues/{dlq.id}/letters/?open={letter.pk}", f"/operations/{earlier.pk}/")
    buttons = {'value="redrive', 'value="purge', "/edit/", "/start/", *["/scan/"] * (kind == "sqs")}
    assert {button for button in buttons for path in paths if button in operator.get(path).text} == buttons

    team["admin"].post(f"/sources/{watched.source.pk}/", {"name": "shop", **broker.options, "read_only": " Yes"})
    for path in paths:
        html = operator.get(path).text
        assert (">Read-only<" in html, [button for button in buttons if button in html]) == (True, [])
    for path, typed in {
        f"/queues/{dlq.id}/preview/": {"do": "redrive all"},
        f"/letters/{letter.pk}/edit/": {"content": "{}"},
        f"/operations/{earlier.pk}/start/": {},
        **({f"/queues/{dlq.id}/scan/": {}} if kind == "sqs" else {}),
    }.items():
        assert "shop is read-only." in operator.post(path, typed, follow=True).text
    assert not Operation.objects.filter(state="running").exists()
