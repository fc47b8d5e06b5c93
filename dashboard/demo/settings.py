from pathlib import Path
from typing import Any

from dashboard.settings import *  # noqa: F403
from dashboard.settings import web

ROOT_URLCONF = "dashboard.demo.urls"
EMAIL_HOST = "terminal"
EMAIL_BACKEND = "dashboard.demo.mail.Printer"

_engine: Any = web.TEMPLATES[0]
_engine["DIRS"].insert(0, Path(__file__).with_name("templates"))
