"""The simulated hour of history that leads up to the demo's first sample."""

import random
import time

from django.db import transaction

from dashboard.demo.shop import DEPLOY, GATEWAY_DOWN, GATEWAY_UP, payments
from dashboard.queues import history, rows
from dashboard.queues.history import HOUR
from dashboard.queues.models import Source
from dashboard.queues.rows import Row

STEP = min(history.TIERS)


@transaction.atomic
def simulate(source: Source) -> None:
    now, present = time.time(), list(rows.load(source).values())
    for ago in range(HOUR, 0, -STEP):
        history.record([(None, _earlier(row, now, ago)) for row in present], None, now - ago)
    history.record([(None, row) for row in present], None, now)


def _earlier(row: Row, now: float, ago: float) -> Row:
    reading, name = row.reading, row.reading.queue.name
    depth, in_flight = reading.depth or 0, None if reading.in_flight is None else 0
    if name == "payments:dlq":
        depth, oldest = sum(spell.deaths_by(ago) for spell in payments.SPELLS), now - HOUR
    elif reading.queue.is_dlq:
        depth = round(depth * min(max((GATEWAY_DOWN - ago) / (GATEWAY_DOWN - GATEWAY_UP), 0), 1))
        oldest = now - GATEWAY_DOWN
    elif name == "reports" and ago < DEPLOY:
        depth, oldest = round(depth * (1 - ago / DEPLOY)), now - DEPLOY
    else:
        is_waiting_for_gateway = name == "payments" and GATEWAY_UP < ago < GATEWAY_DOWN
        depth = random.randrange(40, 90) if is_waiting_for_gateway else random.randrange(5)
        in_flight, oldest = None if in_flight is None else random.randrange(4), now - ago - depth / 3
    then = reading._replace(depth=depth, in_flight=in_flight, oldest_by=oldest, oldest_after=oldest, age_as_of=None)
    return Row.of(then, row.id)
