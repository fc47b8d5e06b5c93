"""Asks Celery's workers which queues they consume and what they are running, on a thread of its own.

This is Celery's `inspect`, spoken directly: publishing tells us how many workers listen, and so whether all answered.
"""

import base64
import threading
import time
import uuid
from collections import defaultdict
from typing import Any, NamedTuple

import orjson

from collectors.contract import BrokerError, Sighting
from collectors.formats import celery
from collectors.formats.description import line, moment
from collectors.redis.celery import App
from collectors.redis.link import Link
from collectors.redis.node import checked, command

ASK_SECONDS = 2
# A worker that is too busy to answer, or takes no JSON, should not be sent a pile of questions.
LONGEST_PAUSE_SECONDS = 60
ANSWER_SECONDS = 1
FRESH_SECONDS = 10  # Beyond the time between two samples.
REPLY_QUEUE = "queuewatch.reply.pidbox"
REPLY_LIFE_SECONDS = 30
_QUESTIONS: dict[str, dict[str, Any]] = {"active_queues": {}, "active": {"safe": True}}


class Running(NamedTuple):
    id: str
    acknowledged: bool
    sighting: Sighting


class Census(NamedTuple):
    """By queue name."""

    taken_at: float
    complete: bool  # Every worker that listens has answered.
    workers: dict[str, list[bytes]]  # Each one's queues.
    consumers: dict[bytes, list[str]]
    running: dict[bytes, list[Running]]


class Workers:
    def __init__(self, link: Link, prefix: bytes) -> None:
        self.problem = ""
        self._link = link
        self._prefix = prefix
        self._replies = prefix + REPLY_QUEUE.encode()
        self._census: Census | None = None
        self._thread: threading.Thread | None = None
        self._pause: float = ASK_SECONDS
        self._ask_at = 0.0
        self._asked = threading.Event()

    def ask(self, app: App) -> None:
        """Start a census, if one is due."""
        if time.monotonic() >= self._ask_at and not (self._thread and self._thread.is_alive()):
            self._ask_at = time.monotonic() + self._pause
            self._thread = threading.Thread(target=self._take, args=[app], name="celery-census", daemon=True)
            self._thread.start()

    def has_asked(self, wait: float) -> bool:
        return self._asked.wait(wait)

    def census(self, interval: float) -> Census | None:
        census = self._census
        return census if census and time.time() - census.taken_at <= interval + FRESH_SECONDS else None

    def _take(self, app: App) -> None:
        try:
            listening, answers = self._broadcast()
            self._census = census = _count(app, listening, *answers)
            self.problem = "" if census.complete else f"{len(census.workers)} of {listening} workers answered."
            unheard = listening and not census.workers
        except BrokerError as error:
            self._census, self.problem, unheard = None, f"The workers cannot be asked. {error}", error.permanent
        finally:
            self._asked.set()
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS) if unheard else ASK_SECONDS

    def _broadcast(self) -> tuple[int, list[dict[str, Any]]]:
        """How many workers listen, and for each question the answer of each that gave one."""
        answers: dict[str, dict[str, Any]] = {f"{time.time()} {uuid.uuid4()}": {} for _ in _QUESTIONS}
        self._collect(answers)  # First, so that a user who may not clear up the replies never asks for any.
        listening = 0
        # Behind Sentinel, kombu before 5.7 forgot to fill in the number.
        for database in [self._link.location.server["db"], *["{db}"] * bool(self._link.location.sentinels)]:
            topic = self._prefix + f"/{database}.celery.pidbox".encode()
            asked = [command("PUBLISH", topic, _question(*each)) for each in zip(_QUESTIONS, answers, strict=True)]
            if listening := max(map(checked, self._link.pipeline(asked))):
                break
        deadline, pause = time.monotonic() + ANSWER_SECONDS, 0.02
        while any(len(given) < listening for given in answers.values()) and time.monotonic() < deadline:
            time.sleep(pause := min(pause * 1.5, 0.2))
            self._collect(answers)
        return listening, list(answers.values())

    def _collect(self, answers: dict[str, dict[str, Any]]) -> None:
        """Take our replies, and any that nobody waits for now. Another Queuewatch may share the list."""
        removals = [command("EXPIRE", self._replies, REPLY_LIFE_SECONDS), command("LREM", self._replies, 1, "")]
        for raw in self._link.call("LRANGE", self._replies, 0, -1):
            try:
                envelope = orjson.loads(raw)
                ticket = envelope["headers"]["ticket"]
                if ticket in answers:
                    answers[ticket].update(orjson.loads(celery.body_of(envelope)))
                elif time.time() - float(ticket.split()[0]) < 2 * ANSWER_SECONDS:
                    continue
            except (ValueError, TypeError, KeyError, AttributeError):
                pass  # A reply that is not JSON is never decoded.
            removals.append(command("LREM", self._replies, -1, raw))
        for reply in self._link.pipeline(removals):
            checked(reply)


def _question(method: str, ticket: str) -> bytes:
    # The nameless exchange delivers straight to the list, so we need to leave no binding behind.
    reply_to = {"exchange": "", "routing_key": REPLY_QUEUE}
    body = {"method": method, "arguments": _QUESTIONS[method], "ticket": ticket, "reply_to": reply_to}
    properties = {
        "body_encoding": "base64",
        "delivery_tag": str(uuid.uuid4()),
        "delivery_info": {"exchange": "celery.pidbox", "routing_key": ""},
    }
    encoded = base64.b64encode(orjson.dumps(body)).decode()
    kinds = {"content-type": "application/json", "content-encoding": "utf-8"}
    return orjson.dumps({"body": encoded, **kinds, "headers": {}, "properties": properties})


def _count(app: App, listening: int, queues: dict[str, Any], active: dict[str, Any]) -> Census:
    workers, consumers, running = {}, defaultdict(list), defaultdict(list)
    for worker in sorted(queues.keys() & active.keys()):
        try:
            names = [queue["name"].encode() for queue in queues[worker]]
            tasks = [(task, task["delivery_info"]) for task in active[worker]]
            for task, route in tasks:
                queue = app.queue_of((route.get("exchange") or "").encode(), (route.get("routing_key") or "").encode())
                summary = celery.arguments(task.get("args"), task.get("kwargs"))
                seen = Sighting(line(task["name"]), summary, moment(task.get("time_start")), line(worker))
                running[queue].append(Running(task["id"], task["acknowledged"], seen))
        except (TypeError, KeyError, AttributeError):  # It answered with an error, which counts as silence.
            continue
        workers[line(worker)] = names
        for name in names:
            consumers[name].append(line(worker))
    return Census(time.time(), len(workers) >= listening, workers, dict(consumers), dict(running))
