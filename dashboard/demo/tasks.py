"""The demo's Celery app, and its worker. The broker comes from CELERY_BROKER_URL."""

import random
import time

from celery import Celery

app = Celery("shop")
app.conf.update(task_ignore_result=True)


def work(**arguments: object) -> None:
    time.sleep(random.uniform(0.2, 0.8))


for name in ("shop.send_receipt", "shop.resize_image", "shop.build_report"):
    app.task(name=name, typing=False)(work)

if __name__ == "__main__":
    # No worker takes "reports": that is the incident.
    app.worker_main(["worker", "--queues=emails,images", "--pool=threads", "--concurrency=4"])
