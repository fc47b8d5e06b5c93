import time

from django.contrib.auth.models import User

from dashboard.accounts import setup
from dashboard.accounts.models import SetupLink

FORM = {"username": "admin", "password1": "correct horse 42", "password2": "correct horse 42"}


def test_the_setup_link_works_once(client, db):
    link = f"/setup/{setup.issue_token()}/"
    assert "too short" in client.post(link, {**FORM, "password1": "x", "password2": "x"}).text
    assert client.post(link, FORM).url == "/"
    assert client.get("/sources/").status_code == 200
    assert client.post(link, {**FORM, "username": "second"}).status_code == 410
    assert (User.objects.get().is_superuser, setup.issue_token()) == (True, None)


def test_the_setup_link_lasts_an_hour_and_cannot_be_guessed(client, db):
    link = f"/setup/{setup.issue_token()}/"
    assert 3590 < SetupLink.objects.get().expires_at - time.time() <= 3600
    assert client.post("/setup/guess/", FORM).status_code == 410
    SetupLink.objects.update(expires_at=time.time() - 1)
    assert client.post(link, FORM).status_code == 410
    assert not User.objects.exists()
