"""A page's socket, which is opened on the page's own URL."""

import asyncio
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

from channels.auth import get_user
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.db import DatabaseError
from django.http import QueryDict
from django.urls import Resolver404, resolve

from dashboard.accounts.access import need_of
from dashboard.accounts.audit import ACCESS_CHANGES, ACCESS_TOPIC
from dashboard.accounts.models import AuditEntry
from dashboard.accounts.roles import Role, role_of
from dashboard.live.hub import hub
from dashboard.live.parts import Part, View, views_of

EXPIRY_CHECK_SECONDS = 60  # A session also ends by running out, which nothing announces.
ACCESS_CHANGED = 4401  # The browser then loads the page again, and gets what its user may now see.


def _access(query: QueryDict) -> dict[str, Any]:
    changes = AuditEntry.objects.filter(action__in=ACCESS_CHANGES).count()
    return {"changes": changes, "period": time.time() // EXPIRY_CHECK_SECONDS}


# Never sent. It changes whenever anyone's access may have, so that one query watches for all the sockets.
ACCESS = View(Part("live/access.txt", _access, (ACCESS_TOPIC,)), "UTC")


class PageConsumer(AsyncWebsocketConsumer):
    channel_layer_alias = ""  # The hub subscribes once for all sockets.

    def __init__(self) -> None:
        super().__init__()
        self._views: list[View] = []
        self._unsent: dict[View, str] = {}  # Only the latest of each, so that a slow browser holds nothing up.
        self._has_unsent = asyncio.Event()
        self._pusher: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        scope: dict[str, Any] = dict(self.scope)
        try:
            page, role = resolve(scope["path"]), await self._role()
            views = views_of(page, scope["query_string"].decode("latin-1"), scope["cookies"], role)
        except (Resolver404, DatabaseError):
            views = {}
        if not (views and _from_our_page(dict(scope["headers"]))):
            await self.close()
            return
        await self.accept()
        if not role or role < need_of(page.func).to_see:
            await self.close(ACCESS_CHANGED)
            return
        self._views = [ACCESS, *views.values()]
        for view in self._views:
            hub.join(view, self._offer)
        self._pusher = asyncio.create_task(self._push(role))

    async def disconnect(self, code: int) -> None:
        if self._pusher:
            self._pusher.cancel()
        for view in self._views:
            hub.leave(view, self._offer)

    def _offer(self, view: View, html: str) -> None:
        self._unsent[view] = html
        self._has_unsent.set()

    async def _push(self, role: Role) -> None:
        must_check = False
        while await self._has_unsent.wait():
            self._has_unsent.clear()
            unsent, self._unsent = self._unsent, {}
            if unsent.pop(ACCESS, None) or must_check:
                must_check = True
                with suppress(DatabaseError):  # Then all that can be rendered is the news of that.
                    if await self._role() != role:
                        await self.close(ACCESS_CHANGED)
                        return
                    must_check = False
            if unsent:
                await self.send("".join(unsent.values()))

    async def _role(self) -> Role | None:
        key = dict(self.scope)["cookies"].get(settings.SESSION_COOKIE_NAME)  # type: ignore[attr-defined]
        session = import_module(settings.SESSION_ENGINE).SessionStore(key)
        return role_of(await get_user({"session": session}))  # type: ignore[typeddict-item]


def _from_our_page(headers: dict[bytes, bytes]) -> bool:
    """Any site can open a socket with the viewer's cookies, so its origin must be ours, port and all."""
    origin = headers.get(b"origin", b"").decode("latin-1")
    host = headers.get(b"host", b"").decode("latin-1")
    schemes = ("https",) if settings.SESSION_COOKIE_SECURE else ("http", "https")
    return origin in (*settings.CSRF_TRUSTED_ORIGINS, *(f"{scheme}://{host}" for scheme in schemes))
