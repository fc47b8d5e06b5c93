from playwright.sync_api import expect

from tests.support.browser import log_in
from tests.support.sidekiq import ruby, worker
from tests.support.waiting import until


def test_a_real_worker_completes_a_job_that_was_redriven_from_the_browser(page, product, sidekiq, tmp_path):
    ruby(sidekiq.url, r'Keep.perform_async(123456789012345678901234567890, 1.0, [], {"note" => "\u65e5\u672c"})')
    with worker(sidekiq.url, tmp_path, "jobs") as (_, kept):
        product.serve(sidekiq.url)
        product.create_admin()
        log_in(page, product)
        page.goto(product.url)
        page.get_by_role("link", name="dead", exact=True).click()
        expect(page.locator(".causes")).to_contain_text("ArgumentError: Bad deploy")
        page.locator("td.payload a").click()
        expect(page.locator("#letter")).to_contain_text("sidekiq_app.rb")
        (tmp_path / "fixed").touch()
        page.locator("#letter").get_by_role("button", name="Redrive").click()
        expect(page.locator(".destinations td.name a")).to_have_text("jobs")
        page.get_by_role("button", name="Redrive 1 letter").click()
        expect(page.locator("#operation-state")).to_have_text("Done")
        assert until(kept) == ['[123456789012345678901234567890,1.0,[],{"note":"日本"}]']
    assert not sidekiq.client.exists("dead")
