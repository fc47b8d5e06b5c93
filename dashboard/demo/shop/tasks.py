"""A Celery app and its real worker. The broker comes from CELERY_BROKER_URL."""

import random
import time

from celery import Celery

from collectors.formats.celery import STAMP
from dashboard.demo.shop import DEPLOY, every

REPORT_SECONDS = 3  # Between two reports.

app = Celery("shop")
app.conf.update(task_ignore_result=True)


def work(**arguments: object) -> None:
    time.sleep(random.uniform(0.2, 0.8))


for name in ("shop.send_receipt", "shop.resize_image", "shop.build_report"):
    app.task(name=name, typing=False)(work)


def run() -> None:
    def send(task: str, queue: str, ago: float = 0, **options: object) -> None:
        stamp = {STAMP: time.time() - ago}  # As the hook stamps it.
        app.send_task(task, kwargs={"order": random.randrange(10**6)}, queue=queue, headers=stamp, **options)

    for ago in range(DEPLOY, 0, -REPORT_SECONDS):
        send("shop.build_report", "reports", ago, priority=random.choice((0, 3, 6)))
    for _ in range(6):
        send("shop.send_receipt", "emails", countdown=1800)
    every(REPORT_SECONDS, lambda: send("shop.build_report", "reports"))
    every(0.3, lambda: send("shop.send_receipt", "emails"))
    every(0.6, lambda: send("shop.resize_image", "images"))


if __name__ == "__main__":
    # No worker takes "reports".
    app.worker_main(["worker", "--queues=emails,images", "--pool=threads", "--concurrency=4"])
