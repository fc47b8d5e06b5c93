"""Runs `queuewatch` with its clock ahead by some seconds. The first argument is a link, whose target says how many."""

import sys
import time
from pathlib import Path

offset, real_time = Path(sys.argv.pop(1)), time.time
time.time = lambda: real_time() + float(offset.readlink().name)  # A link can be replaced in one step.

from dashboard.cli import main  # noqa: E402

main()
