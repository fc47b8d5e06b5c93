"""Requests generated from our own OpenAPI document, valid and not. Each is rolled back, and no background work runs."""

import socket

import pytest
import requests
import schemathesis
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from dashboard.demo.servers import HOST
from tests.support.scripting import Script

EXAMPLES = 6  # For each route, of valid requests and again of invalid ones.


@pytest.fixture
def real_ids(api, shop, lists):
    """One of everything, so that requests get further than a 404."""
    rule = api.post("/rules", name="Backlog", metric="depth", above=2)
    shop.sample()
    api.post("/deliveries/test")
    viewer = Script("viewer")
    return {
        "queue_id": shop.dlq,
        "target_id": shop.other,
        "source_id": shop.source.pk,
        "rule_id": rule["id"],
        "alert_id": api.items("/alerts")[0]["id"],
        "letter_id": api.items(f"/queues/{shop.dlq}/letters")[0]["id"],
        "operation_id": api.post("/operations", queue_id=shop.dlq, action="redrive")["id"],
        "silence_id": api.post("/silences", rule_id=rule["id"], seconds=600, reason="Deploy")["id"],
        "channel_id": api.post("/channels", name="Hook", url=lists.url.replace("redis", "json"))["id"],
        "user_id": viewer.user.pk,
        "token_id": viewer.items("/tokens")[0]["id"],
    }


@pytest.fixture
def strays(monkeypatch, redis_port):
    """Names that were looked up besides our own Redis's. Each is refused before anything is sent."""
    found, look_up = [], socket.getaddrinfo

    def only_ours(host, port, *rest, **more):
        if (host, port) != (HOST, redis_port):
            found.append((host, port))
            raise OSError("Not this test's server.")
        return look_up(host, port, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", only_ours)
    return found


def confined(case, url):
    """The body, with whatever could name a server replaced by the test's own Redis. Options can name one too."""
    if case.path.startswith(("/api/v1/sources", "/api/v1/channels")):
        ours = {"url": url if "sources" in case.path else url.replace("redis", "json"), "options": {}}
        return (
            {name: ours.get(name, value) for name, value in case.body.items()} if isinstance(case.body, dict) else None
        )
    return case.body if isinstance(case.body, dict | list | str | bytes | int | float) else None


def test_no_request_is_a_server_error_and_every_answer_is_as_documented(api, real_ids, lists, strays):
    schema = schemathesis.openapi.from_dict(api.get("/openapi.json"))
    statuses = []

    def send(case, with_real_ids):
        body = confined(case, lists.url)
        for part in (case.path_parameters, body) if with_real_ids else ():
            if isinstance(part, dict):
                part.update({name: real_ids[name] for name in part.keys() & real_ids.keys()})
        with transaction.atomic():
            query = {name: str(value) for name, value in (case.query or {}).items()}
            reply = api.send(case.method, case.formatted_path.removeprefix("/api/v1"), body, **query)
            transaction.set_rollback(True)
        assert reply.status_code < 500, (case.method, case.formatted_path, query, body)
        statuses.append(reply.status_code)
        if not reply.streaming:
            request = requests.Request(case.method, f"http://testserver{case.path}").prepare()
            headers = {name: [value] for name, value in reply.items()}
            response = schemathesis.Response(reply.status_code, headers, reply.content, request, 0, False)
            case.validate_response(response, checks=[status_code_conformance, response_schema_conformance])

    for found in schema.get_all_operations():
        for mode in schemathesis.GenerationMode:
            operation = found.ok()
            if mode.is_positive or operation.body or operation.query:
                run = given(operation.as_strategy(generation_mode=mode), st.sampled_from([True, True, False]))(send)
                settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))(run)()
    assert {200, 201, 204, 404, 409, 422} <= set(statuses)
    assert not {401, 403} & set(statuses)
    assert strays == []
