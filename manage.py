#!/usr/bin/env python3
"""Takes the same commands as `queuewatch`, and Django's own."""

from dashboard.cli import main

if __name__ == "__main__":
    main()
