import pytest
from django.db.models import F
from django.test import Client

from dashboard.accounts import throttle, users
from dashboard.accounts.models import AuditEntry, Guess
from tests.support.product import PASSWORD


def log_in(client, password=PASSWORD, name="operator", query="", **headers):
    return client.post(f"/login/{query}", {"username": name, "password": password}, headers=headers)


def test_a_name_works_in_any_case_and_the_way_in_and_out_is_audited(team, client):
    assert log_in(client, name=" OPERATOR ", query="?next=/alerts/%3Fpage%3D2").url == "/alerts/?page=2"
    client.post("/logout/")
    assert client.get("/alerts/").url == "/login/?next=/alerts/"
    assert list(AuditEntry.objects.filter(actor="operator").values_list("action", flat=True).order_by("id")) == [
        "login succeeded",
        "logout succeeded",
    ]


@pytest.mark.parametrize("wanted", ["https://example.com/", "//example.com/", "/%5Cexample.com", "logout", "/%0Ax"])
def test_a_login_leads_nowhere_but_to_our_own_pages(team, client, wanted):
    assert log_in(client, query=f"?next={wanted}").url == "/"


@pytest.mark.parametrize("name", ["operator", "no-such-user"])
def test_guesses_are_limited_whatever_address_they_claim_and_whether_or_not_the_user_exists(team, name):
    for number in range(throttle.MAX_GUESSES):
        reply = log_in(Client(), "wrong", name.upper() if number % 2 else name, X_Forwarded_For=f"10.0.0.{number}")
        assert "The user name or the password is wrong." in reply.text
    refused = log_in(Client(), name=name)
    assert (refused.status_code, "Try again in" in refused.text) == (429, True)
    assert log_in(Client(), name="viewer").status_code == 302
    Guess.objects.update(at=F("at") - throttle.WINDOW_SECONDS)
    assert log_in(Client(), name=name).status_code == (302 if name == "operator" else 200)


def test_a_stranger_cannot_lock_out_a_browser_that_has_logged_in_before(team):
    own, colleagues = Client(), Client()
    for client, name in ((own, "operator"), (colleagues, "viewer")):
        log_in(client, name=name)
        client.post("/logout/")
    assert [log_in(Client(), "wrong").status_code for _ in range(6)][-1] == 429
    assert (log_in(colleagues).status_code, log_in(own).status_code) == (429, 302)
    assert [log_in(own, "wrong").status_code for _ in range(6)] == [200] * 5 + [429]


def test_a_password_in_the_name_box_is_not_kept_and_made_up_names_do_not_flood_the_log(team, client):
    for name in (PASSWORD, "x", "y", "operator"):
        log_in(client, "wrong", name)
    failures = AuditEntry.objects.filter(action="login failed").order_by("id")
    assert list(failures.values_list("subject", flat=True)) == ["(no such user)", "operator"]
    assert PASSWORD not in repr([*Guess.objects.values(), *AuditEntry.objects.values()])


def test_a_deactivated_user_is_out_and_stays_out(team, client):
    users.change("tester", team["operator"].user, active=False)
    assert team["operator"].get("/alerts/").status_code == 302
    assert "is wrong" in log_in(client).text
