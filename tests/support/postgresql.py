import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from dashboard.demo import servers
from tests.support.waiting import until

USER = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root.


def _program(name):
    """Debian keeps them off PATH."""
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    assert found, "PostgreSQL is not installed."
    return found


class Postgresql:
    """A throwaway server. Its folder is not under pytest's, which no other user may enter."""

    def __init__(self, port, *settings):
        self.port = port
        self.url = f"postgresql://queuewatch@{servers.HOST}:{port}"
        self._settings = ["unix_socket_directories=", f"listen_addresses={servers.HOST}", f"port={port}", *settings]
        self._numbers = count()
        self._running = ExitStack()

    def __enter__(self):
        self._temporary = TemporaryDirectory(prefix="queuewatch-postgresql-")
        self.folder = Path(self._temporary.name)
        if USER:
            shutil.chown(self.folder, USER)
        options = ["--username=queuewatch", "--auth=trust", "--encoding=UTF8", "--no-sync"]
        environment = {"LC_ALL": "C.UTF-8"}
        command = [_program("initdb"), *options, "data"]
        subprocess.run(command, cwd=self.folder, env=environment, user=USER, check=True, stdout=subprocess.DEVNULL)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._temporary.cleanup()

    def start(self):
        command = [_program("postgres"), "-D", "data", *(f"--{setting}" for setting in self._settings)]
        self.process = self._running.enter_context(
            servers.process(command, self.folder / "log", port=self.port, user=USER)
        )
        until(self._answers, 60)

    def stop(self):
        """As a crash would: with no checkpoint, and no goodbye."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        self._running.close()

    def new_database(self, options=""):
        """Gives its URL."""
        name = f"product_{next(self._numbers)}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return f"{self.url}/{name}"

    def _answers(self):
        try:
            psycopg.connect(f"{self.url}/postgres").close()
        except psycopg.OperationalError:
            return False
        return True
