from celery import chain
from playwright.sync_api import expect

from tests.support.browser import log_in
from tests.support.waiting import until
from tests.support.worker import worker


def test_a_real_worker_completes_a_task_that_was_redriven_from_the_browser(page, product, rabbitmq_celery, tmp_path):
    broker = rabbitmq_celery
    with worker(broker.broker_url, tmp_path, hook=True) as kept:
        steps = broker.app.signature("fail_once", [[4711]]), broker.app.signature("keep")
        chain(*steps).apply_async()
        product.serve(f"{broker.url}&interval=0.5s")
        product.create_admin()
        log_in(page, product)
        dlq = product.queue_id("celery.dlq")
        assert sorted(product.sql("SELECT name FROM queues_queue")) == [("celery",), ("celery.dlq",)]
        page.goto(f"{product.url}/queues/{dlq}/letters/")
        page.get_by_role("button", name="Scan").click()
        until(lambda: product.sql("SELECT 1 FROM letters_operation WHERE state = 'done'"))
        page.goto(f"{product.url}/queues/{dlq}/letters/")
        expect(page.locator(".causes")).to_contain_text("RuntimeError: Bad deploy")
        page.get_by_role("button", name="Redrive all 1").click()
        page.get_by_role("button", name="Redrive 1 letter").click()
        expect(page.locator("#operation-state")).to_have_text("Done")
        assert until(kept) == ["[4711]"], "The chain goes on, with the arguments as they were first sent."
    assert broker.ready("celery.dlq") == 0
