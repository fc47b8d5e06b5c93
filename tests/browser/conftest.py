import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """Fails the test on a script error, or on a request to anywhere but this machine."""
    context = browser.new_context(viewport={"width": 1360, "height": 900}, timezone_id="Asia/Tokyo")
    opened, problems = context.new_page(), []
    opened.on("pageerror", problems.append)
    opened.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or problems.append(request.url))
    yield opened
    context.close()
    assert problems == []
