"""The API of a real server, under a sub-path."""

import json
from urllib.request import ProxyHandler, Request, build_opener

from tests.support.browser import chromium
from tests.support.product import PASSWORD
from tests.support.waiting import until


def test_a_script_redrives_and_the_docs_work_with_nothing_from_elsewhere(product, lists):
    lists.kill("jobs", b"a", b"b")
    product.environment["QUEUEWATCH_PUBLIC_URL"] = f"{product.url}/ops"
    product.run("user", "add", "ops", "--role", "operator", "--password-stdin", stdin=PASSWORD)
    [token] = product.run("token", "create", "ops").stdout.splitlines()
    product.serve(lists.url)
    root = f"{product.url}/ops/api/v1"

    def call(path, body=None):
        request = Request(root + path, body, {"Authorization": f"Bearer {token}"})
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    [dlq] = until(lambda: call("/queues?is_dlq=true")["items"])
    until(lambda: call(f"/queues/{dlq['id']}/letters")["count"] == 2)
    operation = call("/operations", json.dumps({"queue_id": dlq["id"], "action": "redrive"}).encode())
    until(lambda: call(f"/operations/{operation['id']}/start", b"")["state"] == "done")
    assert lists.take("jobs") == [b"a", b"b"]

    with chromium() as browser:
        page, requested, complaints = browser.new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.goto(f"{root}/docs")
        page.fill("[name=username]", "ops")
        page.fill("[name=password]", PASSWORD)
        page.keyboard.press("Enter")
        page.click("button.authorize")
        page.fill(".auth-container input", token)
        page.click(".auth-btn-wrapper .authorize")
        page.click(".btn-done")
        page.click("#operations-Queues-list_queues .opblock-summary-control")
        page.click(".try-out__btn")
        page.click(".execute")
        assert '"jobs:dlq"' in page.inner_text(".live-responses-table")
    assert complaints == []
    assert [url for url in requested if not url.startswith(f"{product.url}/ops/")] == []
