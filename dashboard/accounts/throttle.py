"""Limits guesses at a password.

Guesses are counted by user name and never by address, which behind a proxy is everyone's, or is forged. So that a
stranger's guesses cannot lock a user out, each browser that has logged in as that user has an allowance of its own.
"""

import time

from django.db import transaction
from django.utils.crypto import salted_hmac

from dashboard.accounts.models import Guess

MAX_GUESSES = 5
WINDOW_SECONDS = 300


def wait_before_guess(name: str, browser: str) -> float:
    """The seconds to wait or, with the guess counted, 0. It counts before it is checked, so that a burst is no use."""
    now, earlier = time.time(), Guess.objects.filter(name_key=key(name), browser=browser)
    recent = earlier.filter(at__gt=now - WINDOW_SECONDS).order_by("at").values_list("at", flat=True)
    if len(times := list(recent)) >= MAX_GUESSES:
        return times[-MAX_GUESSES] + WINDOW_SECONDS - now
    with transaction.atomic():
        Guess.objects.filter(at__lte=now - WINDOW_SECONDS).delete()
        Guess.objects.create(name_key=key(name), browser=browser, at=now)
    return WINDOW_SECONDS if earlier.count() > MAX_GUESSES else 0


def forgive(name: str, browser: str | None = None) -> None:
    guesses = Guess.objects.filter(name_key=key(name))
    (guesses if browser is None else guesses.filter(browser=browser)).delete()


def key(name: str) -> str:
    """Not the name itself, which may be a password typed in the wrong box."""
    return salted_hmac("queuewatch.throttle", name.casefold(), algorithm="sha256").hexdigest()
