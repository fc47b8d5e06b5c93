"""The demo's producers and consumers: a shop whose report worker is down, and whose payment gateway just was."""

import json
import os
import random
import threading
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import boto3
import redis

from dashboard.demo.tasks import app

DEAD_PAYMENTS = 240
DEAD_WEBHOOKS = 36
ERRORS = (
    *["GatewayTimeout: no answer for charge ch_{:08x} within 30 s"] * 8,
    "KeyError: 'currency'",
    "CardDeclined: insufficient funds",
)


def every(seconds: float, step: Callable[[], object]) -> None:
    def repeat() -> None:
        while True:
            step()
            time.sleep(seconds * random.uniform(0.5, 1.5))

    threading.Thread(target=repeat).start()


def payment(**extra: object) -> str:
    amount = {"value": random.randrange(500, 40_000), "currency": "EUR"}
    return json.dumps(
        {"customer_id": random.randrange(4700, 4760), "amount": amount, "task": "capture_payment", **extra}
    )


def run_lists(client: redis.Redis) -> None:
    for index in range(DEAD_PAYMENTS):
        failed_at = datetime.fromtimestamp(time.time() - 3 * (DEAD_PAYMENTS - index), UTC).isoformat(timespec="seconds")
        client.lpush(
            "payments:dlq",
            payment(
                error=random.choice(ERRORS).format(random.getrandbits(30) | 1 << 29),
                card_token="tok_demo",
                failed_at=failed_at,
            ),
        )

    def consume() -> None:
        if job := client.lmove("payments", "payments:processing", "RIGHT", "LEFT"):
            time.sleep(random.uniform(0.1, 0.3))
            client.lrem("payments:processing", 1, job)  # type: ignore[arg-type]

    every(0.25, lambda: client.lpush("payments", payment(id=str(uuid.uuid4()))))
    every(0.02, consume)
    every(0.3, consume)


def run_streams(client: redis.Redis) -> None:
    def consume(group: str, count: int) -> None:
        batches: Any = client.xreadgroup(group, "worker-1", {"orders": ">"}, count=count)
        for _, entries in batches:
            time.sleep(0.4)
            client.xack("orders", group, *(entry_id for entry_id, _ in entries))

    for group in ("fulfilment", "analytics"):
        client.xgroup_create("orders", group, mkstream=True)
    every(0.1, lambda: client.xadd("orders", {"order": random.randrange(10**6)}, maxlen=50_000))
    every(0.1, lambda: consume("fulfilment", 20))
    every(12, lambda: consume("analytics", 400))


def run_celery() -> None:
    def send(task: str, queue: str, **options: object) -> None:
        app.send_task(task, kwargs={"order": random.randrange(10**6)}, queue=queue, **options)

    for _ in range(460):
        send("shop.build_report", "reports", priority=random.choice((0, 3, 6)))
    for _ in range(6):
        send("shop.send_receipt", "emails", countdown=1800)
    every(0.25, lambda: send("shop.build_report", "reports"))
    every(0.3, lambda: send("shop.send_receipt", "emails"))
    every(0.6, lambda: send("shop.resize_image", "images"))


def run_sqs() -> None:
    sqs, cloudwatch = boto3.client("sqs"), boto3.client("cloudwatch")
    dlq = sqs.create_queue(QueueName="webhooks-dlq")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=dlq, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 1})
    webhooks = sqs.create_queue(QueueName="webhooks", Attributes={"RedrivePolicy": policy})["QueueUrl"]
    ledger = sqs.create_queue(QueueName="ledger.fifo", Attributes={"FifoQueue": "true"})["QueueUrl"]

    def send_webhook() -> None:
        body = {"event": "order.shipped", "order": random.randrange(10**6), "url": "https://partner.example/hooks"}
        sqs.send_message(QueueUrl=webhooks, MessageBody=json.dumps(body))

    def send_entry() -> None:
        sqs.send_message(
            QueueUrl=ledger, MessageBody=payment(), MessageGroupId="eur", MessageDeduplicationId=uuid.uuid4().hex
        )

    def consume(url: str) -> None:
        for message in sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10).get("Messages", []):
            sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])

    def publish_ages() -> None:
        """The emulator measures no ages, so these are simulated."""
        for name in ("webhooks", "ledger.fifo"):
            metric = {
                "MetricName": "ApproximateAgeOfOldestMessage",
                "Dimensions": [{"Name": "QueueName", "Value": name}],
            }
            cloudwatch.put_metric_data(Namespace="AWS/SQS", MetricData=[{**metric, "Value": random.randrange(1, 4)}])

    for _ in range(DEAD_WEBHOOKS):
        send_webhook()
    for _ in range(DEAD_WEBHOOKS):  # Received again and again and never deleted, they go to the DLQ.
        sqs.receive_message(QueueUrl=webhooks, MaxNumberOfMessages=10, VisibilityTimeout=0)
    every(0.5, send_webhook)
    every(1, send_entry)
    every(1.5, lambda: consume(webhooks))
    every(3, lambda: consume(ledger))
    every(30, publish_ages)


if __name__ == "__main__":
    connection = redis.Redis.from_url(os.environ["CELERY_BROKER_URL"], protocol=2)
    run_lists(connection)
    run_streams(connection)
    run_celery()
    run_sqs()
