"""python -m bench [NAME...]    prints a Markdown table of the named benchmarks, or of all"""

import argparse
from importlib import import_module

NAMES = (
    "ingest",
    "single",
    "traces",
    "latency",
    "crowd",
    "footprint",
    "growth",
    "large_turns",
    "fanout",
    "pages",
    "text",
    "redaction",
    "narration",
    "workers",
    "soak",
    "bridge",
)

parser = argparse.ArgumentParser(prog="bench")
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"no such benchmark: {', '.join(unknown)}")

print("| Measure | Result | Goal |\n|---|---|---|")
for name in names:
    for row in import_module(f"bench.{name}").run():
        print(f"| {' | '.join(row)} |", flush=True)
