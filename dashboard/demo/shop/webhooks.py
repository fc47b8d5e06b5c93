"""SQS, on an emulator: a standard queue with a few dead letters, and a FIFO queue."""

import json
import random
import uuid

import boto3

from dashboard.demo.shop import every

DEAD_WEBHOOKS = 36


def run() -> None:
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
            QueueUrl=ledger,
            MessageBody=json.dumps({"cents": random.randrange(500, 40_000)}),
            MessageGroupId="eur",
            MessageDeduplicationId=uuid.uuid4().hex,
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
