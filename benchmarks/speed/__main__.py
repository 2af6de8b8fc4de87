"""Races stepwire against its peers, and prints the tables of docs/performance.md.

make bench [ARGS="pong replay --repeats 5"]
"""

import argparse
import sys
import time
import traceback

from benchmarks.speed import report
from benchmarks.speed.race import PEERS_PYTHON, race
from benchmarks.speed.rows import ROWS


def parse():
    known = [*ROWS, *report.SECTIONS]
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("names", nargs="*", default=known, metavar="ROW", help=f"Of: {', '.join(known)}. Default: all.")
    parser.add_argument("--repeats", type=int, default=9, help="Turns of each contender.")
    parser.add_argument("--seconds", type=float, default=0.5, help="The length of a turn.")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"No row is called {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    if options.repeats < 1 or not 0 < options.seconds <= 600:
        parser.error("--repeats must be at least 1, and --seconds above 0 and at most 600.")
    entries = [entry for name in options.names if name in ROWS for entry in ROWS[name].entries]
    if any(entry.is_peer for entry in entries) and not PEERS_PYTHON.exists():
        parser.error("The peers are not installed. Run this through `make bench`.")
    return options


def main():
    options = parse()
    finished, sections, failed = {}, {}, []
    for name in options.names:
        start = time.monotonic()
        try:
            if name in ROWS:
                finished[name] = ROWS[name], race(ROWS[name].entries, options.repeats, options.seconds)
            else:
                title, measure = report.SECTIONS[name]
                sections[title] = measure(options.repeats, options.seconds)
        except Exception:  # The other rows are still worth having.
            failed.append(name)
            traceback.print_exc()
        print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    if finished:
        sections = {"Targets": report.targets(finished.values()), "Rates": report.rates(finished.values()), **sections}
    if atari := [finished[name] for name in ("pong", "atari") if name in finished]:
        sections["A million Atari steps a second"] = report.estimate(atari)
    for title, text in sections.items():
        print(f"## {title}\n\n{text}\n")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
