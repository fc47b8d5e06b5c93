import pytest
from django.db import OperationalError

from dashboard.queues import status
from tests.support.product import PASSWORD
from tests.support.scripting import Script


def test_a_token_follows_its_users_role_and_ends_with_them(api):
    operator = Script("operator")
    path = f"/users/{operator.user.pk}"
    operator.get("/operations")
    assert api.call("PATCH", path, {"role": "Viewer"})["role"] == "viewer"
    assert "operator role" in operator.refused("GET", "/operations", status=403)[None]
    api.call("PATCH", path, {"active": False})
    operator.call("GET", "/me", status=401)
    api.call("DELETE", path)
    assert "only admin" in api.refused("DELETE", f"/users/{api.user.pk}", status=409)[None]
    assert api.refused("POST", "/users", {"name": "ops", "role": "viewer", "password": "123"}).keys() == {"password"}
    api.post("/users", name="ops", role="viewer", password=PASSWORD)
    assert [each["name"] for each in api.items("/users")] == ["admin", "ops"]
    assert [each["action"] for each in api.items("/audit", actor="ADMIN", q="ops", after="1h")] == ["user added"]


def test_a_token_is_shown_once_and_only_an_admin_touches_anothers(api):
    viewer = Script("viewer")
    made = viewer.post("/tokens", name="Prometheus")
    assert made["token"] not in str(
        [viewer.get("/tokens"), api.get("/tokens", user_id=viewer.user.pk), api.get("/audit")]
    )
    viewer.call("POST", "/tokens", {"user_id": api.user.pk}, 403)
    viewer.call("GET", "/tokens", status=403, user_id=api.user.pk)
    viewer.call("DELETE", f"/tokens/{api.items('/tokens')[0]['id']}", status=403)
    viewer.client.defaults["HTTP_AUTHORIZATION"] = f"bearer {made['token']}"
    assert viewer.get("/me")["name"] == "viewer"
    api.call("DELETE", f"/tokens/{made['id']}")
    viewer.call("GET", "/me", status=401)


def test_a_password_change_needs_the_old_one_and_is_throttled(api):
    api.post("/me/password", old_password=PASSWORD, password="another horse 43")
    body = {"old_password": PASSWORD, "password": "a third horse 44"}
    for _ in range(5):
        assert api.refused("POST", "/me/password", body).keys() == {"old_password"}
    api.call("POST", "/me/password", body, 429)


def test_a_login_opens_the_docs_but_no_route(admin):
    assert admin.get("/api/v1/openapi.json").json()["info"]["title"] == "Queuewatch"
    refusal = admin.get("/api/v1/queues")
    assert (refusal.status_code, refusal["WWW-Authenticate"], refusal["Cache-Control"]) == (401, "Bearer", "no-store")


@pytest.mark.parametrize(
    ("method", "path", "body", "code", "cause"),
    [
        ("GET", "/queues/", None, 404, "no such route"),
        ("GET", "/letters/7", None, 404, "that id"),
        ("GET", f"/letters/{10**30}", None, 422, "less than"),
        ("DELETE", "/queues", None, 405, "takes GET"),
        ("POST", "/rules", None, 422, "JSON object"),
        ("POST", "/rules", b"[]", 422, "JSON object"),
        ("POST", "/rules", b"name=x", 400, "as JSON"),
        ("POST", "/rules", b'{"name": "\\ud800"}', 400, "as JSON"),
        ("POST", "/rules", b"[" * 21 + b"]" * 21, 400, "20 levels"),
        ("POST", "/rules", b"[" * 100_000, 400, "as JSON"),
        ("POST", "/rules", b" " * 3_000_000, 413, "limited to"),
        ("POST", "/tokens", b'{"name": "\\u0000"}', 422, "NUL"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_every_refusal_has_one_shape(api, method, path, body, code, cause):
    [message] = api.refused(method, path, body, code).values()
    assert cause in message


def test_a_database_that_is_down_is_a_503(api, monkeypatch):
    def fail():
        raise OperationalError("disk I/O error")

    monkeypatch.setattr(status, "all_sources", fail)
    assert "database" in api.refused("GET", "/queues", status=503)[None]
    assert api.client.get("/metrics").status_code == 503
