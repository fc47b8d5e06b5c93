import argparse
import os
import sys

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from benchmarks import pages, reading  # noqa: E402

# Each benchmark, and the size at which its target is set.
BENCHMARKS = {
    "celery": (reading.celery, 1000),
    "streams": (reading.streams, 1000),
    "sqs": (reading.sqs, 1000),
    "overview": (pages.overview, 1000),
    "pixels": (pages.pixels, 10),
}

parser = argparse.ArgumentParser(prog="./run bench", description="Exits 1 if a row is short of its target.")
parser.add_argument("names", nargs="*", metavar="ROW", help=f"any of: {', '.join(BENCHMARKS)} (default: all)")
parser.add_argument("--scale", type=float, default=1, help="multiply each size by this")
arguments = parser.parse_args()
if unknown := set(arguments.names) - BENCHMARKS.keys():
    parser.error(f"no such row: {', '.join(unknown)}")

print("| Work | Queuewatch | Peer | Ratio | Target |\n|---|--:|---|--:|---|")
met = True
for name in arguments.names or BENCHMARKS:
    benchmark, size = BENCHMARKS[name]
    for row in benchmark(max(1, round(size * arguments.scale))):
        print(row, flush=True)
        met &= row.met
sys.exit(0 if met else 1)
