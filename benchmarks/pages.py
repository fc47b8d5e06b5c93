"""What a person at a browser waits for."""

import random
import statistics
import time

from benchmarks.measuring import Row, take_turns
from benchmarks.stage import fetch, fresh_redis, queuewatch, sidekiq_job, sidekiq_web
from tests.support.browser import chromium, log_in
from tests.support.waiting import until

CHANGES = 31

# Resolves, with the time, at the first frame in which the row shows the number.
PAINTED = """([name, depth]) => new Promise((resolve) => {
  const look = () => {
    const row = [...document.querySelectorAll("tr")].find((row) => row.innerText.includes(name));
    row?.innerText.split(/\\s+/).includes(depth) ? resolve(Date.now()) : requestAnimationFrame(look);
  };
  look();
})"""


def fill(client, names, depth):
    with client.pipeline(transaction=False) as pipeline:
        for name in names:
            pipeline.sadd("queues", name).lpush(f"queue:{name}", *(sidekiq_job(name) for _ in range(depth)))
        pipeline.execute()


def overview(size):
    names = [f"work{number}" for number in range(size)]
    with fresh_redis() as (redis, folder):
        fill(redis.client, names, 5)
        with queuewatch(redis.url, folder) as product, sidekiq_web(redis.url, folder) as sidekiq:
            product.post(
                "/rules/new/", name="Backlog", queues="*", metric="depth", above="1,000", recipients="a@example.com"
            )
            until(lambda: product.sql("SELECT COUNT(*) FROM queues_queue") == [(size,)])
            # The dearest sparklines there are: a change in every step.
            product.sql(
                """WITH RECURSIVE back(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM back WHERE n < 90)
                INSERT OR IGNORE INTO queues_point (queue_id, step, at, depth, last_depth)
                SELECT id, 10, (? / 10 - n) * 10, abs(random()) % 500, 5 FROM queues_queue, back""",
                int(time.time()),
            )

            def check_ours(html):
                assert f"<dt>Waiting</dt><dd>{size * 5:,}</dd>" in html
                assert html.count('<tr id="queue-') == min(size, 50)

            def check_sidekiq(html):
                assert html.count('href="/queues/work') == size

            ours, theirs = take_turns(
                (lambda: product.get("/"), check_ours),
                (lambda: fetch(f"{sidekiq}/queues").read().decode(), check_sidekiq),
            )
    yield Row(f"Overview page over {size:,} queues", ours, "Sidekiq Web", theirs, 4)


def pixels(size):
    """Each dashboard at its default pace. Changes come at random moments, so they fall anywhere between two polls."""
    dice = random.Random(1)
    with fresh_redis() as (redis, folder), chromium() as browser:
        fill(redis.client, ["probe"], 100)
        fill(redis.client, [f"work{number}" for number in range(min(size, 10) - 1)], 5)

        def median_delay(page, poll_seconds, changes):
            delays = []
            # One wait from each slice of the poll interval: the median then settles with few changes.
            for wait in dice.sample([(index + dice.random()) / changes for index in range(changes)], changes):
                time.sleep(wait * poll_seconds)
                changed_at = time.time()
                depth = redis.client.lpush("queue:probe", sidekiq_job("probe"))
                delays.append(page.evaluate(PAINTED, ["probe", str(depth)]) / 1000 - changed_at)
            page.close()
            return statistics.median(delays)

        with queuewatch(redis.url, folder) as product:
            page = browser.new_page()
            log_in(page, product)
            page.goto(product.url)
            page.get_by_role("link", name="queue:probe").wait_for()
            ours = median_delay(page, 1, CHANGES)
        with sidekiq_web(redis.url, folder) as sidekiq:
            page = browser.new_page()
            page.add_init_script("localStorage.sidekiqLivePoll = 'enabled'")
            page.goto(f"{sidekiq}/queues?poll=true")
            theirs = median_delay(page, 5, CHANGES // 3 + 1)
    yield Row("Redis change to pixels, median", ours, "Sidekiq Web", theirs, seconds_target=0.8)
