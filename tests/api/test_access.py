"""Every route as each role."""

import re

from django.db import transaction
from django.test import Client

from dashboard.accounts.roles import ROLES
from dashboard.api.urls import urlpatterns
from tests.support.scripting import Script

ROUTES = {
    "viewer": """
        GET /queues   GET /queues/{queue_id}   GET /queues/{queue_id}/history
        GET /alerts   GET /alerts/{alert_id}   GET /silences
        GET /rules   GET /rules/{rule_id}   GET /rules/{rule_id}/overrides
        GET /sources   GET /sources/{source_id}
        GET /me   POST /me/password   GET /tokens   POST /tokens   DELETE /tokens/{token_id}
    """,
    "operator": """
        GET /queues/{queue_id}/peek   GET /queues/{queue_id}/letters   GET /queues/{queue_id}/causes
        POST /queues/{queue_id}/export
        GET /letters/{letter_id}   POST /letters/{letter_id}/reveal
        POST /letters/{letter_id}/edit   POST /letters/{letter_id}/bring-back
        GET /operations   POST /operations   GET /operations/{operation_id}   GET /operations/{operation_id}/letters
        POST /operations/{operation_id}/start   POST /operations/{operation_id}/cancel
        POST /operations/{operation_id}/undo
        POST /alerts/{alert_id}/acknowledge   POST /silences   DELETE /silences/{silence_id}
    """,
    "admin": """
        POST /rules   POST /rules/try   PUT /rules/{rule_id}   PATCH /rules/{rule_id}   DELETE /rules/{rule_id}
        PUT /rules/{rule_id}/overrides/{queue_id}   DELETE /rules/{rule_id}/overrides/{queue_id}
        GET /channels   GET /deliveries   POST /channels   DELETE /channels/{channel_id}   POST /deliveries/test
        POST /sources   POST /sources/test   POST /sources/{source_id}/test
        PATCH /sources/{source_id}   DELETE /sources/{source_id}
        GET /users   POST /users   GET /users/{user_id}   PATCH /users/{user_id}   DELETE /users/{user_id}
        GET /audit
    """,
}

EXPECTED = {
    (method, f"/api/v1{path}"): role
    for role, routes in ROUTES.items()
    for method, path in zip(routes.split()[::2], routes.split()[1::2], strict=True)
}
OUTSIDE_OPENAPI = {"/metrics", "/api/v1/", "/api/v1/{route}", "/api/v1/openapi.json", "/api/v1/docs"}


def test_every_route_has_an_expectation(api):
    paths = api.get("/openapi.json")["paths"]
    assert {(method.upper(), path) for path, methods in paths.items() for method in methods} == EXPECTED.keys()
    routes = {
        f"/{top.pattern}{each.pattern if each else ''}"
        for top in urlpatterns
        for each in getattr(top, "url_patterns", [None])
    }
    assert {re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", route) for route in routes} == paths.keys() | OUTSIDE_OPENAPI


def test_each_route_admits_the_expected_roles_and_no_others(transactional_db):
    clients = {role: Script(role).client for role in ROLES}
    clients |= {"nobody": Client(), "a stranger": Client(headers={"Authorization": "Bearer qw_guess"})}
    wrong = []
    for (method, path), least in (EXPECTED | {("GET", path): "viewer" for path in OUTSIDE_OPENAPI}).items():
        for who, client in clients.items():
            with transaction.atomic():
                code = client.generic(method, re.sub(r"{\w+}", "0", path)).status_code
                transaction.set_rollback(True)
            unknown = 302 if path.endswith("/docs") else 401
            expected = unknown if who not in ROLES else 403 if ROLES[who] < ROLES[least] else None
            if (code if code in (302, 401, 403) or code >= 500 else None) != expected:
                wrong.append((method, path, who, code))
    assert wrong == []


def test_a_viewer_gets_nothing_of_a_message(api, shop):
    rule = api.post("/rules", name="Dead", metric="dead")
    shop.sample()
    ids = {
        "queue_id": shop.dlq,
        "source_id": shop.source.pk,
        "rule_id": rule["id"],
        "alert_id": api.items("/alerts")[0]["id"],
    }
    viewer = Script("viewer").client
    readable = [path for (method, path), role in EXPECTED.items() if (method, role) == ("GET", "viewer")]
    everything = "".join(viewer.get(path.format(**ids)).text for path in [*readable, "/metrics"])
    assert [text for text in ("dead letters 12", "Timeout", "KeyError", "hunter2") if text in everything] == [
        "dead letters 12"
    ]
