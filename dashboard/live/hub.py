"""Renders each distinct view once for all the sockets of this process that show it."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from django.db import OperationalError
from django.http import Http404
from django.template.loader import render_to_string

from dashboard.live import topics
from dashboard.live.parts import View

MIN_RENDER_SECONDS = 0.5
# A view is rendered this often even if nothing is said to have changed: data goes stale in silence.
MAX_RENDER_SECONDS = 3
RENDER_THREADS = 4
# Of one core, what all the open views may take between them. Past that the dearest are rendered less often, so that
# they cannot crowd out requests, sampling and operations.
RENDER_SHARE = 0.25
# A sample changes every view at once. They take turns, or a request would compete with all the threads.
TURN_SECONDS = 0.1  # A view that takes longer is probably waiting for the database, and the next may start.
# A database that hangs raises no error, and the page would go on looking live. This outlasts the wait for a frozen
# process's transaction to be ended.
HUNG_SECONDS = 10
UNAVAILABLE = "live/unavailable.html"  # In place of the strip at the top of every page, which says so for all.

log = logging.getLogger(__name__)

Viewer = Callable[[View, str], None]


@dataclass
class Audience:
    topics: set[str]
    viewers: set[Viewer] = field(default_factory=set)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    html: str = ""
    task: asyncio.Task[None] | None = None

    def show(self, view: View, html: str) -> None:
        if html != self.html:
            self.html = html
            for viewer in self.viewers:
                viewer(view, html)


class Hub:
    def __init__(self) -> None:
        self._audiences: dict[View, Audience] = {}
        self._listener: asyncio.Task[None] | None = None
        self._threads = ThreadPoolExecutor(RENDER_THREADS, "render")

    def join(self, view: View, viewer: Viewer) -> None:
        if not self._listener or self._listener.done():
            self._turn = asyncio.Lock()
            self._listener = asyncio.create_task(topics.listen(self._mark))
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

    def _mark(self, changed: Collection[str]) -> None:
        for audience in self._audiences.values():
            if not audience.topics.isdisjoint(changed):
                audience.changed.set()

    async def _serve(self, view: View, audience: Audience) -> None:
        loop = asyncio.get_running_loop()
        watched_at = float("-inf")
        while True:
            async with self._turn:
                started, cost = time.monotonic(), 0.0
                audience.changed.clear()
                rendering = loop.run_in_executor(self._threads, _render, view)
                rendering.add_done_callback(lambda done: done.cancelled() or done.exception())  # If all have left.
                await asyncio.wait([rendering], timeout=TURN_SECONDS)
            alarm = loop.call_later(HUNG_SECONDS, _show_outage, view, audience)
            try:
                html, cost = await rendering
                audience.show(view, html)
                if started - watched_at >= MAX_RENDER_SECONDS:
                    watched_at = started
                    await loop.run_in_executor(self._threads, view.watch)
            except Http404:  # Its subject was deleted, and the page must not go on showing it as current.
                audience.show(view, '<div id="part" class="empty">This no longer exists.</div>')
            except Exception:
                log.exception("Could not render %s.", view.part.template)
            finally:
                alarm.cancel()
            pause = min(max(MIN_RENDER_SECONDS, cost * len(self._audiences) / RENDER_SHARE), MAX_RENDER_SECONDS)
            await asyncio.sleep(started + pause - time.monotonic())
            with suppress(TimeoutError):
                await asyncio.wait_for(audience.changed.wait(), MIN_RENDER_SECONDS + MAX_RENDER_SECONDS - pause)


def _render(view: View) -> tuple[str, float]:
    """Also gives the processor time that it took."""
    started = time.thread_time()
    try:
        return view.render(), time.thread_time() - started
    except OperationalError:
        if not view.part.same_everywhere:
            raise
        return render_to_string(UNAVAILABLE), 0


def _show_outage(view: View, audience: Audience) -> None:
    if view.part.same_everywhere:
        audience.show(view, render_to_string(UNAVAILABLE))


hub = Hub()
