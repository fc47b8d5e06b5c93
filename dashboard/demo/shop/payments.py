"""A Redis list, whose DLQ is the incident."""

import json
import random
import time
import uuid
from datetime import UTC, datetime
from typing import Any, NamedTuple

import redis

from dashboard.demo.shop import DEPLOY, GATEWAY_DOWN, GATEWAY_UP, every

CUSTOMERS = range(4600, 4800)
WORKERS = 4
NO_CURRENCY = "KeyError: 'currency'"
DECLINED = "CardDeclined: insufficient funds"


class Spell(NamedTuple):
    error: str
    deaths: int
    began: int  # In seconds before the demo started, as is the next.
    ended: int

    def deaths_by(self, ago: float) -> int:
        return round(self.deaths * min(max((self.began - ago) / (self.began - self.ended), 0), 1))


SPELLS = (
    Spell("GatewayTimeout: no answer for charge ch_{:08x} within 30 s", 8600, GATEWAY_DOWN, GATEWAY_UP),
    Spell(NO_CURRENCY, 1100, DEPLOY, 0),
    Spell(DECLINED, 300, 3600, 0),
)


def payment(customer: int, error: str = "") -> dict[str, Any]:
    """One that will meet this error."""
    amount = {"value": random.randrange(500, 40_000), **({} if error == NO_CURRENCY else {"currency": "EUR"})}
    card = "tok_declined" if error == DECLINED else "tok_visa"
    return {
        "customer_id": customer,
        "amount": amount,
        "task": "capture_payment",
        "card_token": card,
        "id": uuid.uuid4().hex,
    }


def dead(job: dict[str, Any], error: str, at: float) -> str:
    return json.dumps({**job, "error": error, "failed_at": datetime.fromtimestamp(at, UTC).isoformat("T", "seconds")})


def run(client: redis.Redis) -> None:
    now = time.time()
    deaths = sorted(
        (now - random.uniform(ended, began), error) for error, count, began, ended in SPELLS for _ in range(count)
    )
    letters = [
        dead(payment(CUSTOMERS[number % len(CUSTOMERS)], error), error.format(random.getrandbits(30) | 1 << 29), at)
        for number, (at, error) in enumerate(deaths)
    ]
    for start in range(0, len(letters), 500):
        client.lpush("payments:dlq", *letters[start : start + 500])

    def consume() -> None:
        while raw := client.lmove("payments", "payments:processing", "RIGHT", "LEFT"):
            job = json.loads(raw)
            time.sleep(random.uniform(0.01, 0.05))
            if "currency" not in job["amount"] or job["card_token"] == "tok_declined":
                client.lpush(
                    "payments:dlq", dead(job, DECLINED if "currency" in job["amount"] else NO_CURRENCY, time.time())
                )
            client.lrem("payments:processing", 1, raw)  # type: ignore[arg-type]

    every(0.2, lambda: client.lpush("payments", json.dumps(payment(random.choice(CUSTOMERS)))))
    for _ in range(WORKERS):
        every(0.8, consume)
