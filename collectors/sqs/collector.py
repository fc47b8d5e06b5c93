import json
import re
import threading
import time
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from collectors.contract import Access, BrokerError, DeadLetters, Option, Pace, QueueInfo, Reading
from collectors.names import work_queue_of
from collectors.sqs.ages import Ages
from collectors.sqs.aws import Aws, AwsRefusal, side_by_side
from collectors.sqs.dead_letters import SqsDeadLetters
from collectors.sqs.receiving import COUNTS, why_unreadable
from collectors.units import parse_interval

MAX_FAILURES = 10  # Calls in a row that fail for no fault of their queue, after which the source has failed.
NO_AGE_NOTE = "CloudWatch has no recent age for this queue. It usually runs a few minutes behind."

Attributes = dict[str, str]


class SqsCollector:
    """The standard and FIFO queues of one region and account. A queue's key is its name."""

    schemes: ClassVar[tuple[str, ...]] = ("sqs",)
    example: ClassVar[str] = "sqs://us-east-1"
    options: ClassVar[tuple[Option, ...]] = (
        Option("interval", "30s", parse_interval, "Time between samples."),
        Option("focused_interval", "5s", parse_interval, "Time between samples of a queue whose page is open."),
        Option("age_interval", "5m", parse_interval, "Time between asking CloudWatch for a waiting queue's age."),
        Option("hide_for", "60s", parse_interval, "How long the messages of a DLQ stay hidden if we die mid-scan."),
    )

    @staticmethod
    def address(url: str) -> str:
        region = url.removeprefix("sqs://").rstrip("/").lower()
        if not re.fullmatch(r"[a-z]{2,}(-[a-z]+)+-\d+", region):
            raise ValueError("Write the SQS URL as sqs://REGION, such as sqs://us-east-1, with no credentials in it.")
        return f"sqs://{region}"

    def __init__(self, url: str, options: Mapping[str, Any], memory: Mapping[str, Any]) -> None:
        self._options = options
        self._aws = Aws(self.address(url).removeprefix("sqs://"))
        self._ages = Ages(self._aws, options["age_interval"])
        self._urls: dict[str, str] = {}
        # Kept through errors and restarts, so that a DLQ stays one while its work queue cannot be read.
        self._redrives_to: dict[str, str] = dict(memory.get("redrives_to", {}))

    def discover(self) -> bool:
        urls: list[str] = []
        paging: dict[str, Any] = {"MaxResults": 1000}  # Without it, SQS stops at 1,000 and does not say so.
        while True:
            reply = self._aws.call("sqs", "list_queues", **paging)
            urls += reply.get("QueueUrls", [])
            if not reply.get("NextToken"):
                break
            paging["NextToken"] = reply["NextToken"]
        self._urls = {url.rpartition("/")[2]: url for url in urls}
        self._redrives_to = {name: dlq for name, dlq in self._redrives_to.items() if name in self._urls}
        return True

    def read(self, only: Collection[bytes] | None = None) -> list[Reading]:
        answers = self._ask([name for name in self._urls if only is None or name.encode() in only])
        read = {name: answer for name, answer in answers.items() if isinstance(answer, dict)}
        for name, attributes in read.items():
            if policy := attributes.get("RedrivePolicy"):
                self._redrives_to[name] = json.loads(policy)["deadLetterTargetArn"].rpartition(":")[2]
            else:
                self._redrives_to.pop(name, None)
        by_name = {dlq: work.decode() for dlq in self._urls if (work := work_queue_of(dlq.encode()))}
        dlq_of = {work: dlq for dlq, work in by_name.items()} | self._redrives_to
        dlqs = {*by_name, *self._redrives_to.values()}
        now = time.time()
        waiting = {name for name, attributes in read.items() if int(attributes[COUNTS[0]])}
        self._ages.refresh(waiting, read.keys() - waiting, now)
        readings = []
        for name, answer in answers.items():
            dlq = dlq_of.get(name)
            info = QueueInfo(name.encode(), b"", "sqs", name, "", name in dlqs, dlq.encode() if dlq else None)
            if info.is_dlq:
                note = why_unreadable(name, has_redrive_policy=name in self._redrives_to)
                info = info._replace(access=Access.NONE if note else Access.SCAN, note=note)
            if isinstance(answer, dict):
                readings.append(self._reading(info, answer, now))
            elif not (isinstance(answer, AwsRefusal) and answer.missing):
                readings.append(Reading(info, error=str(answer)))
        return readings

    def pace(self) -> Pace:
        interval = self._options["interval"]
        return Pace(interval, interval, min(interval, self._options["focused_interval"]))

    def memory(self) -> Mapping[str, Any]:
        return {"redrives_to": dict(self._redrives_to)}

    def dead_letters(self, dlq: QueueInfo) -> DeadLetters:
        return SqsDeadLetters(self._aws, dlq.name, self._options["hide_for"])

    def close(self) -> None:
        self._aws.close()

    def _ask(self, names: list[str]) -> dict[str, Attributes | BrokerError]:
        outage: list[BrokerError] = []
        gave_up = threading.Event()

        def ask(name: str) -> Attributes | BrokerError:
            if gave_up.is_set():  # Or an outage would cost a timeout for each queue.
                return BrokerError("Not asked.")
            try:
                reply = self._aws.call("sqs", "get_queue_attributes", QueueUrl=self._urls[name], AttributeNames=["All"])
            except AwsRefusal as refusal:
                return refusal
            except BrokerError as error:
                outage.append(error)
                if len(outage) >= MAX_FAILURES:
                    gave_up.set()
                return error
            if not gave_up.is_set():
                outage.clear()
            attributes: Attributes = reply["Attributes"]
            return attributes

        answers = dict(zip(names, side_by_side(ask, names), strict=True))
        if gave_up.is_set() and outage:
            raise outage[-1]
        return answers

    def _reading(self, info: QueueInfo, attributes: Attributes, now: float) -> Reading:
        depth, in_flight, delayed = (int(attributes[count]) for count in COUNTS)
        if depth and (measured := self._ages.of(info.name, now)):
            age, as_of = measured
            return Reading(info, depth, in_flight, delayed, as_of - age, as_of - age, age_as_of=as_of)
        if depth and not info.is_dlq:
            info = info._replace(
                note=f"No age from CloudWatch. {self._ages.error}" if self._ages.error else NO_AGE_NOTE
            )
        return Reading(info, depth, in_flight, delayed)
