"""A page's socket, which is opened on the page's own URL."""

import asyncio
from importlib import import_module
from typing import Any

from channels.auth import get_user
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.urls import Resolver404, resolve

from dashboard.live.hub import hub
from dashboard.live.parts import View, views_of

LOGIN_CHECK_SECONDS = 10
LOGGED_OUT = 4401


class PageConsumer(AsyncWebsocketConsumer):
    channel_layer_alias = ""  # The hub subscribes once for all sockets.

    def __init__(self) -> None:
        super().__init__()
        self._views: list[View] = []
        self._unsent: dict[View, str] = {}  # Only the latest of each, so that a slow browser holds nothing up.
        self._has_unsent = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def connect(self) -> None:
        scope: dict[str, Any] = dict(self.scope)
        try:
            views = views_of(resolve(scope["path"]), scope["query_string"].decode("latin-1"), scope["cookies"])
        except Resolver404:
            views = {}
        if not (views and _from_our_page(dict(scope["headers"]))):
            await self.close()
            return
        await self.accept()
        if not scope["user"].is_authenticated:
            await self.close(LOGGED_OUT)
            return
        self._views = list(views.values())
        for view in self._views:
            hub.join(view, self._offer)
        self._tasks = [asyncio.create_task(self._push()), asyncio.create_task(self._check_login())]

    async def disconnect(self, code: int) -> None:
        for task in self._tasks:
            task.cancel()
        for view in self._views:
            hub.leave(view, self._offer)

    def _offer(self, view: View, html: str) -> None:
        self._unsent[view] = html
        self._has_unsent.set()

    async def _push(self) -> None:
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, {}
            await self.send("".join(unsent.values()))

    async def _check_login(self) -> None:
        sessions = import_module(settings.SESSION_ENGINE).SessionStore
        key = dict(self.scope)["cookies"].get(settings.SESSION_COOKIE_NAME)  # type: ignore[attr-defined]
        while True:
            await asyncio.sleep(LOGIN_CHECK_SECONDS)
            if not (await get_user({"session": sessions(key)})).is_authenticated:  # type: ignore[typeddict-item]
                await self.close(LOGGED_OUT)
                return


def _from_our_page(headers: dict[bytes, bytes]) -> bool:
    """Any site can open a socket with the viewer's cookies, so its origin must be ours, port and all."""
    origin = headers.get(b"origin", b"").decode("latin-1")
    host = headers.get(b"host", b"").decode("latin-1")
    return origin in settings.CSRF_TRUSTED_ORIGINS or (bool(host) and origin.partition("://")[2] == host)
