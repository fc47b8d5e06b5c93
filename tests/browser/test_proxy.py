"""Behind nginx, with TLS and under a sub-path."""

import re

import pytest
import requests
from playwright.sync_api import expect

from dashboard.demo.servers import HOST, free_port
from tests.support.nginx import nginx
from tests.support.product import ADMIN, EMAIL, PASSWORD, Product
from tests.support.waiting import until


@pytest.fixture
def site(tmp_path, mailbox, lists):
    lists.put("jobs", b"x")
    lists.kill("jobs", b'{"order": 7, "password": "hunter2"}')
    port = free_port()
    public = f"https://{HOST}:{port}/queues"
    with Product(tmp_path, EMAIL_URL=mailbox.url, PUBLIC_URL=public) as product, nginx(tmp_path, port, product.port):
        product.public = public
        product.serve(lists.url)
        yield product
    assert "Traceback" not in product.output


def fill(page, button, fields):
    for label, value in fields.items():
        page.get_by_label(label, exact=True).fill(value)
    page.get_by_role("button", name=button, exact=True).click()


def test_pages_files_login_htmx_the_socket_and_mail_links_all_work(page, site, lists, mailbox):
    strays = []
    page.on("response", lambda got: (got.status < 400 and got.url.startswith(site.public)) or strays.append(got.url))
    page.goto(re.search(r"https://\S+/setup/\S+", site.output)[0])
    fill(page, "Create admin", {"User name": ADMIN, "Email": EMAIL, "Password": PASSWORD, "Password again": PASSWORD})
    page.goto(f"{site.public}/rules/new/")
    fill(page, "Save rule", {"Name": "Backlog", "Fire above": "0"})

    page.goto(site.public)
    lists.put("jobs", b"y", b"z")
    expect(page.locator("td.depth b")).to_have_text("3")
    page.get_by_role("link", name="jobs:dlq").click()  # In a row that the socket sent.
    page.locator("td.payload a").click()
    page.get_by_role("button", name="Reveal secrets").click()
    expect(page.locator("#letter")).to_contain_text("hunter2")
    page.locator("#letter").get_by_role("button", name="Redrive").click()
    page.get_by_role("button", name="Redrive 1 letter").click()
    expect(page.locator("#operation-state")).to_have_text("Done")

    page.get_by_role("link", name=ADMIN, exact=True).click()
    page.get_by_role("button", name="Create token").click()
    bearer = {"Authorization": f"Bearer {page.locator('#new-token').inner_text()}"}
    page.get_by_role("link", name="the API").click()
    expect(page.locator(".opblock").first).to_be_visible()
    page.goto(f"{site.public}/account/")
    new = "another horse 43"
    fill(page, "Change password", {"Current password": PASSWORD, "New password": new, "New password again": new})
    expect(page.get_by_text("Your password is changed")).to_be_visible()
    other = page.context.new_page()
    other.goto(site.public)
    expect(other.locator(".live")).to_be_visible()
    page.get_by_role("button", name="Log out").click()
    expect(other.get_by_role("heading", name="Log in")).to_be_visible()

    until(lambda: mailbox.mails)
    page.goto(re.search(r"https://\S+", mailbox.mails[0].get_body("plain").get_content())[0])
    fill(page, "Log in", {"User name": ADMIN, "Password": new})
    expect(page.locator("#depth")).to_have_text("4")
    assert strays == []
    ours = [cookie for cookie in page.context.cookies() if cookie["name"] != "queuewatch_zone"]
    assert [(each["secure"], each["httpOnly"], each["path"]) for each in ours] == [(True, True, "/queues/")] * 3

    with requests.Session() as client:
        client.trust_env, client.verify = False, str(site.folder / "site.pem")
        assert "max-age" in client.get(f"{site.public}/login/").headers["Strict-Transport-Security"]
        assert client.get(f"{site.url}/queues/login/").url == f"{site.public}/login/"
        assert client.get(f"{site.public}/login/", params={"q": "日" * 1000}).status_code == 200
        assert client.get(f"{site.public}/api/v1/queues", headers=bearer).json()["count"] == 2
        assert client.get(f"{site.url}/queues/metrics", headers=bearer, allow_redirects=False).status_code == 200
        assert 429 in {client.post(f"{site.public}/login/").status_code for _ in range(30)}
    checked = site.run("check", "--deploy", "--fail-level", "WARNING")
    assert (checked.returncode, checked.stderr) == (0, "")
