"""Reads and replaces the generated tables. Each is the first table under its heading, in one of two pages."""

import re

from benchmarks.common import table
from benchmarks.speed.race import ROOT
from benchmarks.speed.report import HEADERS
from benchmarks.speed.rows import ROWS
from env_service.common.files import atomic_write
from env_service.wire.errors import InputError

MANUAL = ROOT / "docs/performance.md"
DETAILS = ROOT / "benchmarks/speed/README.md"
IN_MANUAL = {"Stepping", "Learning", "Method"}
SHARED = {"Rates", *(row.heading for row in ROWS.values())}  # Many rows write to these.


def path_of(heading):
    return MANUAL if heading in IN_MANUAL else DETAILS


def find(text, heading):
    found = re.search(rf"^#+ {re.escape(heading)}\n(?:(?![#|]).*\n)*((?:\|.*\n)+)", text, re.M)
    if not found:
        raise InputError(
            f'{path_of(heading)} has no table under a heading "{heading}". Put one there, if only its header.'
        )
    return found


def read(heading):
    """The header, and the lines."""
    text = path_of(heading).read_text()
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


def write(tables):
    """Put the lines of `tables` in place. Rows that were not run keep theirs."""
    texts = {path: path.read_text() for path in (MANUAL, DETAILS)}
    for heading, lines in tables.items():
        if heading in SHARED:
            header, old = read(heading)
            groups = _by_title(old if header == HEADERS[heading] else []) | _by_title(lines)
            lines = [line for row in ROWS.values() for line in groups.get(row.title, [])]
        text = texts[path := path_of(heading)]
        start, end = find(text, heading).span(1)
        texts[path] = f"{text[:start]}{table(HEADERS[heading], lines)}\n{text[end:]}"
    for path, text in texts.items():
        with atomic_write(path) as file:
            file.write(text.encode())
