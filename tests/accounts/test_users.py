import io
import re

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.management import call_command
from django.test import Client

from dashboard.accounts import tokens
from dashboard.accounts.models import AuditEntry, Token
from dashboard.accounts.roles import Role, role_of
from tests.support.product import PASSWORD

NEW = "another horse 43"


def test_an_admin_adds_changes_and_removes_a_user(team):
    admin = team["admin"]
    assert admin.post("/users/", {"name": " 夜勤 ", "role": "operator", "password": PASSWORD}).url == "/users/"
    user = User.objects.get(username="夜勤")
    assert (role_of(user), user.check_password(PASSWORD)) == (Role.OPERATOR, True)
    admin.post(f"/users/{user.pk}/", {"role": "viewer", "email": "night@example.com", "active": "on"})
    user.refresh_from_db()
    assert (role_of(user), user.email, user.check_password(PASSWORD)) == (Role.VIEWER, "night@example.com", True)
    token = tokens.create("tester", user)
    admin.post(f"/users/{user.pk}/", {"role": "viewer", "password": NEW})
    user.refresh_from_db()
    assert (role_of(user), user.check_password(NEW), tokens.user_of(token)) == (None, True, None)
    assert "Removed 夜勤" in admin.post(f"/users/{user.pk}/remove/", follow=True).text
    assert not Token.objects.exists()


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"name": "VIEWER"}, "already a user called “viewer”"),
        ({"name": "<b>x</b>"}, "Enter a valid username"),
        ({"name": "a\0b"}, "Null characters"),
        ({"password": "password"}, "too common"),
        ({"password": "x" * 1001}, "at most 1000"),
        ({"role": "root"}, "valid choice"),
        ({"email": "nope"}, "valid email"),
    ],
)
def test_a_bad_user_is_refused_with_the_reason(team, typed, said):
    html = team["admin"].post("/users/", {"name": "new", "role": "viewer", "password": PASSWORD, **typed}).text
    assert (said in html, PASSWORD in html, User.objects.count()) == (True, False, 3)


def test_the_last_admin_stays(team):
    admin, path = team["admin"], f"/users/{team['admin'].user.pk}/"
    for address, typed in (
        (path, {"role": "viewer", "active": "on"}),
        (path, {"role": "admin"}),
        (f"{path}remove/", {}),
    ):
        assert "admin is the only admin" in admin.post(address, typed, follow=True).text
    admin.post(f"/users/{team['viewer'].user.pk}/", {"role": "admin", "active": "on"})
    assert admin.post(path, {"role": "viewer", "active": "on"}, follow=True).status_code == 200
    assert admin.get("/users/").status_code == 403


def test_changing_ones_password_takes_the_old_one_and_ends_other_sessions(team):
    viewer, elsewhere = team["viewer"], Client()
    elsewhere.force_login(viewer.user)
    typed = {"do": "password", "current": PASSWORD, "password1": NEW, "password2": NEW}
    assert "not your current password" in viewer.post("/account/", typed | {"current": "guess"}).text
    assert "two passwords differ" in viewer.post("/account/", typed | {"password2": "x"}).text
    assert "too short" in viewer.post("/account/", typed | {"password1": "x", "password2": "x"}).text
    assert "Your password is changed" in viewer.post("/account/", typed, follow=True).text
    assert (viewer.get("/alerts/").status_code, elsewhere.get("/alerts/").status_code) == (200, 302)
    assert User.objects.get(username="viewer").check_password(NEW)
    assert "Too many wrong passwords" in [viewer.post("/account/", typed) for _ in range(6)][-1].text


def test_a_token_is_shown_once_stored_hashed_and_revoked_by_its_owner_or_an_admin(team):
    viewer = team["viewer"]
    replies = [viewer.post("/account/", {"do": "token", "name": "<b>CI</b>"}) for _ in range(2)]
    made = [re.search(r"qw_[\w-]+", reply.text)[0] for reply in replies]
    assert (tokens.user_of(made[0]), replies[0]["Cache-Control"]) == (viewer.user, "no-store")
    kept = [
        *Token.objects.values(),
        *AuditEntry.objects.values(),
        *(row.get_decoded() for row in Session.objects.all()),
    ]
    page = viewer.get("/account/").text
    assert (made[0][3:] in repr(kept) + page, "&lt;b&gt;CI" in page) == (False, True)
    first, second = (f"/tokens/{token.pk}/revoke/" for token in Token.objects.order_by("id"))
    assert team["operator"].post(first).status_code == 404
    viewer.post(first)
    assert [tokens.user_of(token) for token in made] == [None, viewer.user]
    team["admin"].post(second)
    assert tokens.user_of(made[1]) is None


def test_the_commands_do_the_same(transactional_db, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\n"))
        call_command(*line.split())
        return capsys.readouterr().out

    run("user add robot --role Viewer --password-stdin")
    token = run("token create ROBOT --name Prometheus").removesuffix("\n")
    run("user change robot --role admin")
    assert role_of(tokens.user_of(token)) == Role.ADMIN
    assert run("user list").splitlines()[1].split() == ["robot", "admin"]
    number, *listed = run("token list").splitlines()[1].split()
    assert listed[:2] == ["robot", "Prometheus"]
    run(f"token revoke {number}")
    assert tokens.user_of(token) is None
    for line, said in (("user remove robot", "only admin"), (f"token revoke {token}", "No token has that id")):
        with pytest.raises(SystemExit):
            run(line)
        error = capsys.readouterr().err
        assert (said in error, token in error) == (True, False)
