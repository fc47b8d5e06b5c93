import os
import re
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from dashboard.demo import servers
from tests.support.waiting import until


def descendants(pid):
    table = [line.split() for line in subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True).splitlines()]
    children = [int(child) for child, parent in table if int(parent) == pid]
    return children + [each for child in children for each in descendants(child)]


@pytest.mark.parametrize("redis", ["installed", "not installed"])
def test_the_demo_shows_an_incident_and_leaves_nothing_behind(page, tmp_path, redis):
    home, log = tmp_path / "home", tmp_path / "demo.log"
    home.mkdir()
    environment = {**os.environ, "HOME": str(home), "TMPDIR": str(home), "QUEUEWATCH_DATA_DIR": str(home / "data")}
    if redis == "not installed":
        environment["PATH"] = str(home)
    with servers.process([sys.executable, "-m", "dashboard", "demo"], log, environment) as demo:
        page.goto(until(lambda: re.search(r"http://\S+", log.read_text()), 60)[0])
        expect(page.locator("tr:has(.badge.bad) td.name a")).to_have_text(["payments:dlq", "reports"], timeout=40_000)
        expect(page.get_by_role("link", name="orders (analytics)")).to_be_visible()
        expect(page.locator("tr:has-text('webhooks-dlq') td.dead b")).to_have_text("36")
        page.get_by_role("link", name="payments:dlq").click()
        page.get_by_role("button", name="Redrive all 240").click()
        page.get_by_role("button", name="Redrive 240 letters").click()
        expect(page.get_by_role("heading", name="Redrive: 240 of 240 letters")).to_be_visible()
        started = descendants(demo.pid)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    assert len(started) >= 5
    for pid in started:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)
    assert list(home.iterdir()) == []
    assert "Traceback" not in log.read_text()
