"""Renders each distinct view once for all the sockets of this process that show it."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from channels.layers import get_channel_layer
from django.db import transaction
from django.http import Http404

from dashboard.live.parts import View

GROUP = "topics"
MIN_RENDER_SECONDS = 0.5
# A view is rendered this often even if nothing is said to have changed: data goes stale in silence.
MAX_RENDER_SECONDS = 3
RENDER_THREADS = 4
REJOIN_SECONDS = 3600  # A channel layer forgets a group's members after a day.

log = logging.getLogger(__name__)

Viewer = Callable[[View, str], None]


@dataclass
class Audience:
    topics: set[str]
    viewers: set[Viewer] = field(default_factory=set)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    html: str = ""
    task: asyncio.Task[None] | None = None


class Hub:
    def __init__(self) -> None:
        self._audiences: dict[View, Audience] = {}
        self._listener: asyncio.Task[None] | None = None
        self._threads = ThreadPoolExecutor(RENDER_THREADS, "render")

    def publish(self, *topics: str) -> None:
        """Say, from any thread, that these changed. It takes effect when the current transaction commits."""

        def send() -> None:
            # The in-memory layer wakes its receiver only if it is called on the receiver's own loop.
            if (listener := self._listener) and not listener.done() and (layer := get_channel_layer()):
                message = layer.group_send(GROUP, {"type": "changed", "topics": topics})
                asyncio.run_coroutine_threadsafe(message, listener.get_loop())

        transaction.on_commit(send)

    def join(self, view: View, viewer: Viewer) -> None:
        if not self._listener or self._listener.done():
            self._listener = asyncio.create_task(self._listen())
        if not (audience := self._audiences.get(view)):
            audience = self._audiences[view] = Audience(view.topics)
            audience.task = asyncio.create_task(self._serve(view, audience))
        audience.viewers.add(viewer)
        if audience.html:
            viewer(view, audience.html)

    def leave(self, view: View, viewer: Viewer) -> None:
        audience = self._audiences[view]
        audience.viewers.discard(viewer)
        if not audience.viewers and audience.task:
            audience.task.cancel()
            del self._audiences[view]

    async def _listen(self) -> None:
        layer = get_channel_layer()
        assert layer
        channel = await layer.new_channel()
        while True:
            await layer.group_add(GROUP, channel)
            with suppress(TimeoutError):
                async with asyncio.timeout(REJOIN_SECONDS):
                    while True:
                        topics = (await layer.receive(channel))["topics"]
                        for audience in self._audiences.values():
                            if not audience.topics.isdisjoint(topics):
                                audience.changed.set()

    async def _serve(self, view: View, audience: Audience) -> None:
        loop = asyncio.get_running_loop()
        watched_at = float("-inf")
        while True:
            started = time.monotonic()
            audience.changed.clear()
            try:
                html = await loop.run_in_executor(self._threads, view.render)
                if html != audience.html:
                    audience.html = html
                    for viewer in audience.viewers:
                        viewer(view, html)
                if started - watched_at >= MAX_RENDER_SECONDS:
                    watched_at = started
                    await loop.run_in_executor(self._threads, view.watch)
            except Http404:  # Its subject was deleted, and the page must not go on showing it as current.
                for viewer in audience.viewers:
                    viewer(view, '<div id="part" class="empty">This no longer exists.</div>')
            except Exception:
                log.exception("Could not render %s.", view.part.template)
            await asyncio.sleep(started + MIN_RENDER_SECONDS - time.monotonic())
            with suppress(TimeoutError):
                await asyncio.wait_for(audience.changed.wait(), MAX_RENDER_SECONDS)


hub = Hub()
publish = hub.publish
