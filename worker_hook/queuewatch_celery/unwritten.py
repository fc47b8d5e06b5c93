"""Letters that the broker would not take, of tasks that it no longer has. An outage fails tasks and writes alike."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

MAX_LETTERS = 1000  # Each keeps its message in the worker's memory.
RETRY_SECONDS = 3
GIVE_UP_SECONDS = 3600  # Some refusals never pass, as of a letter that is too large.

logger = logging.getLogger(__package__)


class Letter(NamedTuple):
    task_id: object
    write: Callable[[], object]
    give_up_at: float


class Unwritten:
    """Tries them again on a thread that runs only while there are any."""

    def __init__(self) -> None:
        self._letters: deque[Letter] = deque()  # One stays here while it is being tried.
        self._lock = threading.Lock()

    def keep(self, task_id: object, write: Callable[[], object]) -> bool:
        """False if there is no room for it."""
        with self._lock:
            if len(self._letters) >= MAX_LETTERS:
                return False
            if not self._letters:
                threading.Thread(target=self._retry, name="queuewatch-letters", daemon=True).start()
            self._letters.append(Letter(task_id, write, time.monotonic() + GIVE_UP_SECONDS))
            return True

    def _retry(self) -> None:
        time.sleep(RETRY_SECONDS)
        while True:
            is_settled = _settle(self._letters[0])
            with self._lock:
                if is_settled:
                    self._letters.popleft()
                else:
                    self._letters.rotate(-1)  # So that one that is always refused holds no other up.
                if not self._letters:
                    return
            if not is_settled:
                time.sleep(RETRY_SECONDS)


def _settle(letter: Letter) -> bool:
    """Whether it is now written, or given up."""
    try:
        letter.write()
    except Exception:
        if time.monotonic() < letter.give_up_at:
            return False
        logger.exception("Gave up the dead letter of task %s.", letter.task_id)
    else:
        logger.warning("Wrote the dead letter of task %s at last.", letter.task_id)
    return True
