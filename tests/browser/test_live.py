import pytest
from playwright.sync_api import expect

from tests.support.browser import log_in


@pytest.fixture
def site(page, product, lists):
    lists.put("delta", b"x")
    lists.put("beta", b"x", b"x")
    lists.kill("jobs", *(b'{"n": %d, "failed_at": "2027-01-01T00:00:00Z"}' % number for number in range(6)))
    product.serve(lists.url)
    product.create_admin()
    log_in(page, product)
    return product


def test_typing_filters_and_updates_disturb_neither_it_nor_the_row_under_the_pointer(page, site, lists):
    page.goto(f"{site.url}/?sort=depth")
    names, box = page.locator("td.name a"), page.get_by_label("Filter queues")
    box.press_sequentially("list ta")
    expect(names).to_have_text(["beta", "delta"])
    assert page.url.endswith("/?q=list+ta&sort=depth")
    names.first.hover()
    lists.put("delta", *[b"x"] * 8)
    expect(page.locator("td.depth b")).to_have_text(["2", "9"])
    page.mouse.move(5, 5)
    expect(names).to_have_text(["delta", "beta"])
    expect(box).to_be_focused()
    expect(box).to_have_value("list ta")
    page.wait_for_timeout(1500)
    expect(page.locator(".offline")).to_be_hidden()


def test_ticks_outlast_updates_and_a_purge_of_them_can_be_undone(page, site, lists):
    page.goto(f"{site.url}/queues/{site.queue_id('jobs:dlq')}/letters/")
    expect(page.locator(".letters td.time").first).to_have_text("Jan 1, 09:00:00")
    for index in (0, 2):
        page.locator("[name=letter]").nth(index).check()
    page.get_by_label("Search letters").fill("half typed")
    lists.kill("jobs", b"late")
    expect(page.locator("#dead")).to_have_text("7")
    expect(page.get_by_label("Search letters")).to_have_value("half typed")
    page.get_by_role("button", name="Purge ticked").click()
    page.get_by_role("button", name="Purge 2 letters").click()
    expect(page.locator("#operation-state")).to_have_text("Done")
    assert [entry[:7] for entry in lists.take("jobs:dlq")] == [*(b'{"n": %d' % n for n in (0, 1, 2, 4)), b"late"]
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("heading", name="Undo: 2 of 2 letters")).to_be_visible()
    page.get_by_role("link", name="Back to the letters").click()
    expect(page.locator("td.payload .badge")).to_have_text(["Held", "Held"])


def test_progress_is_live_and_a_redrive_can_be_stopped(page, site, lists):
    page.goto(f"{site.url}/queues/{site.queue_id('jobs:dlq')}/letters/")
    page.get_by_role("button", name="Redrive all 6").click()
    page.get_by_label("Letters a second").fill("1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Redrive: 2 of 6 letters")).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#operation-state")).to_have_text("Cancelled")
    sent, left = len(lists.take("jobs")), len(lists.take("jobs:dlq"))
    assert (sent + left, left > 0) == (6, True)
    expect(page.get_by_role("heading", name=f"Redrive: {sent} of 6 letters")).to_be_visible()


def test_a_lost_connection_is_obvious_and_the_page_catches_up(page, site, lists):
    page.goto(f"{site.url}/queues/{site.queue_id('delta')}/")
    expect(page.locator(".live")).to_be_visible()
    site.stop()
    expect(page.locator(".offline")).to_be_visible()
    lists.put("delta", b"x", b"x")
    site.serve()
    expect(page.locator("#depth")).to_have_text("3")
    expect(page.locator(".offline")).to_be_hidden()
