"""Carries word that a topic has changed over the channel layer. It may be lost: views are also drawn unasked."""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction
from redis import RedisError

from dashboard import outages

GROUP = "topics"
GATHER_SECONDS = 0.05  # The least time between two messages. A redrive has news hundreds of times a second.
PROBE_SECONDS = 2  # After this much silence a listener speaks itself, to learn whether the layer works.

log = logging.getLogger(__name__)

_unsent: set[str] = set()
_lock = threading.Lock()
_listeners_loop: asyncio.AbstractEventLoop | None = None
_senders_loop: asyncio.AbstractEventLoop | None = None  # Set while a sender runs.


def publish(*topics: str) -> None:
    """Say, from any thread, that these changed. It takes effect when the current transaction commits."""

    def post() -> None:
        global _senders_loop
        with _lock:
            # The in-memory layer wakes its receiver only if it is called on the receiver's own loop.
            if loop := _own_loop() if settings.REDIS_URL else _listeners_loop:
                _unsent.update(topics)
                if _senders_loop is not loop:
                    _senders_loop = loop
                    asyncio.run_coroutine_threadsafe(_send_all(), loop)

    transaction.on_commit(post)


async def listen(hear: Callable[[Collection[str]], None]) -> None:
    """One subscription for the whole process, as a layer's cost grows with its channels."""
    global _listeners_loop
    layer, channel = get_channel_layer(), ""
    assert layer
    _listeners_loop = asyncio.get_running_loop()
    receiving = None
    try:
        while True:
            with suppress(RedisError):  # The probe reports it.
                channel = channel or await layer.new_channel()
                await layer.group_add(GROUP, channel)  # Each time, as a layer forgets a group's members after a day.
                # Not cancelled on a timeout, for which channels-redis would drop the channel.
                receiving = receiving or asyncio.ensure_future(layer.receive(channel))
            if receiving and (await asyncio.wait([receiving], timeout=PROBE_SECONDS))[0]:
                hear(receiving.result()["topics"])
                receiving = None
            else:
                await _send([])
                await asyncio.sleep(0 if receiving else PROBE_SECONDS)
    finally:
        with _lock:
            _listeners_loop = None
        if receiving:
            receiving.cancel()


@cache
def _own_loop() -> asyncio.AbstractEventLoop:
    """Workers and commands have none."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="topics", daemon=True).start()
    return loop


async def _send_all() -> None:
    global _senders_loop
    while True:
        with _lock:
            if not (topics := list(_unsent)):
                _senders_loop = None
                return
            _unsent.clear()
        await _send(topics)
        await asyncio.sleep(GATHER_SECONDS)


async def _send(topics: list[str]) -> None:
    layer = get_channel_layer()
    assert layer
    try:
        await layer.group_send(GROUP, {"type": "changed", "topics": topics})
    except RedisError as error:
        outages.note(outages.REDIS, error)
        log.exception("Could not tell open pages of a change.")
