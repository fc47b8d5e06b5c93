import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from dashboard.settings import web


def settings_for(monkeypatch, url):
    monkeypatch.setenv("QUEUEWATCH_PUBLIC_URL", url)
    return runpy.run_path(web.__file__)


@pytest.mark.parametrize(
    ("typed", "origin", "prefix", "secure"),
    [
        ("", "", "", False),
        (" HTTPS://Ops.Example.com:443/Tools/queues/ ", "https://ops.example.com", "Tools/queues/", True),
        ("http://[::1]:8470/", "http://[::1]:8470", "", False),
    ],
)
def test_it_is_read_as_a_browser_would_write_it(monkeypatch, typed, origin, prefix, secure):
    found = settings_for(monkeypatch, typed)
    assert (found["PUBLIC_URL"], found["URL_PREFIX"], "SESSION_COOKIE_SECURE" in found) == (origin, prefix, secure)


@pytest.mark.parametrize("typed", ["example.com", "https://me:pw@example.com", "https://x/<y>", "https://x/../y"])
def test_anything_else_is_refused(monkeypatch, typed):
    with pytest.raises(ImproperlyConfigured, match="Write QUEUEWATCH_PUBLIC_URL as"):
        settings_for(monkeypatch, typed)
