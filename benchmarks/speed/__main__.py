"""Races stepwire against its peers, and prints the tables of docs/performance.md and benchmarks/speed/README.md.

make bench [ARGS="pong replay --write"]
"""

import argparse
import sys
import time
import traceback

from benchmarks.common import table
from benchmarks.speed import page, report
from benchmarks.speed.race import PEERS_PYTHON, race
from benchmarks.speed.rows import ROWS
from env_service.wire.errors import InputError

NAMES = [*ROWS, *report.SECTIONS]


def parse(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, metavar="ROW", help=f"Of: {', '.join(NAMES)}. Default: all.")
    parser.add_argument("--repeats", type=int, default=7, help="Turns of each contender.")
    parser.add_argument("--seconds", type=float, default=0.3, help="The length of a turn.")
    parser.add_argument("--write", action="store_true", help="Also put the figures in those two pages.")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"No row is called {', '.join(sorted(unknown))}. Choose from {', '.join(NAMES)}.")
    if options.repeats < 1 or not 0 < options.seconds <= 600:
        parser.error("--repeats must be at least 1, and --seconds above 0 and at most 600.")
    entries = [entry for name in options.names if name in ROWS for entry in ROWS[name].entries]
    if any(entry.is_peer for entry in entries) and not PEERS_PYTHON.exists():
        parser.error("The peers are not installed. Run this through `make bench`.")
    return options


def check_pages(method, names):
    """The pages must have every table, and figures that stay there must have been measured as the new ones are."""
    lines = {heading: page.read(heading)[1] for heading in report.HEADERS}
    if set(names) != set(NAMES) and lines["Method"] not in ([], method):
        raise InputError(
            f"The pages' other figures are from another set-up ({', '.join(lines['Method'][0])}). Run every row."
        )


def measure(name, repeats, seconds):
    if name in ROWS:
        return report.of_row(ROWS[name], race(ROWS[name].entries, repeats, seconds))
    return report.SECTIONS[name](repeats, seconds)


def main(arguments=None):
    options = parse(arguments)
    tables, finished, failed = report.method(options.repeats, options.seconds), [], []
    if options.write:
        check_pages(tables["Method"], options.names)
    for name in dict.fromkeys(options.names):
        start = time.monotonic()
        try:
            for heading, lines in measure(name, options.repeats, options.seconds).items():
                tables.setdefault(heading, []).extend(lines)
            finished.append(name)
        except Exception:  # The other rows are still worth having.
            failed.append(name)
            traceback.print_exc()
        print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
    for heading, header in report.HEADERS.items():
        if tables.get(heading):
            print(f"## {heading}\n\n{table(header, tables[heading])}\n")
    if options.write and finished:
        check_pages(tables["Method"], finished)
        page.write(tables)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
