import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dashboard.live import hub
from dashboard.live.parts import Part, View


@pytest.mark.parametrize("hangs_in", ["reading", "writing"])
def test_pages_are_told_of_a_database_that_hangs_and_then_catch_up(monkeypatch, hangs_in):
    monkeypatch.setattr(hub, "HUNG_SECONDS", 0.2)
    monkeypatch.setattr(hub, "MAX_RENDER_SECONDS", 0.5)
    answers = threading.Event()

    def context(query):
        if hangs_in == "reading":
            answers.wait(30)
        return {"changes": 4711}

    async def watch():
        view = View(Part("live/access.txt", context, (), lambda: answers.wait(30), same_everywhere=True), "UTC")
        updates = asyncio.Queue()
        hub.Hub().join(view, lambda _, html: updates.put_nowait(html))
        while "cannot reach its database" not in await updates.get():
            pass
        answers.set()
        return await updates.get()

    with ThreadPoolExecutor() as elsewhere:  # Playwright may have left an event loop running in this thread.
        assert "4711" in elsewhere.submit(asyncio.run, asyncio.wait_for(watch(), 20)).result()
