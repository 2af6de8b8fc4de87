"""Reads and replaces the generated tables of docs/performance.md. Each is the first table under its heading."""

import re

from benchmarks.common import table
from benchmarks.speed.race import ROOT
from benchmarks.speed.report import HEADERS
from benchmarks.speed.rows import ROWS
from env_service.wire.errors import InputError

PAGE = ROOT / "docs/performance.md"
SHARED = {"Rates", *(row.heading for row in ROWS.values())}  # Many rows write to these.


def find(text, heading):
    found = re.search(rf"^#+ {re.escape(heading)}\n(?:(?![#|]).*\n)*((?:\|.*\n)+)", text, re.M)
    if not found:
        raise InputError(f'{PAGE.name} has no table under a heading "{heading}". Put one there, if only its header.')
    return found


def read(text, heading):
    """The header, and the lines."""
    header, _, *lines = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in find(text, heading)[1].splitlines()
    )
    return header, lines


def _by_title(lines):
    """A line whose first cell is empty belongs to the title above it."""
    groups, title = {}, ""
    for line in lines:
        title = line[0] or title
        groups.setdefault(title, []).append(line)
    return groups


def updated(text, tables):
    """`text` with the lines of `tables` in place. Rows that were not run keep theirs."""
    for heading, lines in tables.items():
        if heading in SHARED:
            header, old = read(text, heading)
            groups = _by_title(old if header == HEADERS[heading] else []) | _by_title(lines)
            lines = [line for row in ROWS.values() for line in groups.get(row.title, [])]
        start, end = find(text, heading).span(1)
        text = f"{text[:start]}{table(HEADERS[heading], lines)}\n{text[end:]}"
    return text
