"""CSV files, as programs log them and as spreadsheets save them."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from agent_client.demos.columns import Named, count_known
from agent_client.demos.formats.foreign import HOW_TO_CONVERT, NotDemonstrationError
from agent_client.demos.formats.raw_episode import RawEpisode, refuse_long_text
from agent_client.demos.formats.table import Arrays, StepTable, read_table
from agent_client.errors import InputError

MAX_TITLE_LINES = 50

_DELIMITERS = ",;\t| "
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"} | dict.fromkeys(["", "na", "n/a", "none", "null"], "nan")
# For each decimal mark: a number whose thousands the other mark groups, and one that has this mark in any case.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{,2}(\.\d{3})+(,\d*)?"),
}
_DECIMAL = {mark: re.compile(rf"[-+]?([\d.,]*\d)?[{mark}]\d+(e[-+]?\d+)?") for mark in ".,"}
_REMEDY = "Write numbers like -1234.5, with commas between the cells"
_OTHER = {".": ",", ",": "."}


def read(path: Path, named: Named) -> list[RawEpisode]:
    refuse_long_text(path)
    header, delimiter, skipped = _find_header(path, named)
    lines: list[int] = []

    def read_columns(numbers: Sequence[str], labels: Sequence[str]) -> Arrays:
        cells: dict[str, list[str]] = {name: [] for name in (*numbers, *labels)}
        places = [(header.index(name), column) for name, column in cells.items()]
        for line, row in _rows(path, header, delimiter, skipped):
            lines.append(line)
            for index, column in places:
                column.append(row[index])
        numeric = _Numbers(path, {name: cells[name] for name in numbers}, lines, delimiter)
        return {name: np.array(cells[name], object) for name in labels} | {name: numeric[name] for name in numbers}

    return read_table(StepTable(str(path), header, read_columns, lines), named)


def _open(path: Path) -> IO[str]:
    # Numbers are ASCII, so text in a column that is passed over may be in any code page.
    return path.open(encoding="utf-8-sig", errors="replace", newline="")


def _clean(row: Sequence[str]) -> list[str]:
    return [cell.strip().strip("\ufeff\x1a") for cell in row]


def _find_header(path: Path, named: Named) -> tuple[list[str], str, int]:
    """The line and the delimiter that give the most known names; with that line's number."""
    with _open(path) as text:
        head = list(itertools.islice(iter(lambda: text.readline(csv.field_size_limit()), ""), MAX_TITLE_LINES + 1))
    candidates = [
        (_clean(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])), delimiter, number)
        for number, line in enumerate(head, start=1)
        for delimiter in _DELIMITERS
        if number == 1 or delimiter in line
    ]

    def rank(candidate: tuple[list[str], str, int]) -> tuple[int, bool, bool, int]:
        cells, delimiter, number = candidate
        names = [cell for cell in cells if re.match(r"[#\s]*[^\W\d]", cell)]
        # Spaces divide any sentence, and a sentence may speak of a state and an action.
        if delimiter == " " and (number > 1 or any(mark in head[0] for mark in _DELIMITERS[:-1])):
            names = []
        below = "".join(head[number : number + 1]).split(delimiter)
        over_numbers = len(names) > 1 and any(re.fullmatch(r'[\s"]*-?\d[-+\d.,eE]*[\s"]*', cell) for cell in below)
        return count_known(names, named), over_numbers, delimiter != " ", len(names)

    best = max(candidates, key=rank, default=([], ",", 0))
    if not any(rank(best)[:2]):
        raise NotDemonstrationError(
            f"{path} is text with no row of column names. If it is a table, add one, such as "
            f"obs_0,obs_1,action,reward,episode\nOr convert it. {HOW_TO_CONVERT}"
        )
    header, delimiter, number = best
    return header[1:] if delimiter == " " and header[0] == "#" else header, delimiter, number


def _rows(path: Path, header: list[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """The rows of data, each with its line. Empty rows, comments and repeats of the header are left out."""
    with _open(path) as text:
        reader = csv.reader(itertools.islice(text, skipped, None), delimiter=delimiter, skipinitialspace=True)
        try:
            for row in map(_clean, reader):
                line = skipped + reader.line_num
                if not any(row) or row == header or (re.match(r"#( |$)|```", row[0]) and len(row) < len(header)):
                    continue
                if any(row[len(header) :]):
                    raise InputError(
                        f"{path}, line {line}: {len(row)} cells under {len(header)} column names. "
                        f"Put quotes round any cell that holds a {delimiter!r}."
                    )
                yield line, row + [""] * (len(header) - len(row))
        except csv.Error as error:
            raise InputError(f"{path}, line {skipped + reader.line_num}: {error}. Is a quote left open?") from error


class _Numbers:
    """Columns of cells as arrays. A cell is a number, a truth value, empty, or a list of numbers in brackets."""

    def __init__(self, path: Path, cells: Mapping[str, list[str]], lines: Sequence[int], delimiter: str) -> None:
        self._path, self._cells, self._lines = path, cells, lines
        self._marks = ["."]
        """The decimal marks that the file certainly uses."""
        # Spreadsheets write semicolons where the decimal mark is a comma, and 1.234 is then over a thousand.
        if delimiter == ";" or any("," in cell and cell[0] not in "[(" for column in cells.values() for cell in column):
            self._marks = [mark for mark in ".," if self._uses(mark)]

    def __getitem__(self, name: str) -> NDArray[Any]:
        if self._marks == ["."]:
            try:
                return np.array(self._cells[name], np.float64)
            except ValueError:
                pass  # It needs a look at each cell.
        rows = [self._cell(cell, name, row) for row, cell in enumerate(self._cells[name])]
        width = next((len(numbers) for numbers in rows if not np.isnan(numbers[:1]).all()), 1)
        for row, numbers in enumerate(rows):
            if len(numbers) != width:
                if not np.isnan(numbers).all():
                    raise self._error(name, row, f"has {len(numbers)} numbers, and those above it have {width}")
                rows[row] = [np.nan] * width
        array = np.array(rows, np.float64)
        return array.ravel() if width == 1 else array

    def _uses(self, mark: str) -> bool:
        return any(
            _DECIMAL[mark].fullmatch(text) and not _GROUPED[_OTHER[mark]].fullmatch(text)
            for column in self._cells.values()
            for text in (_plain(cell) for cell in column if mark in cell)
        )

    def _cell(self, cell: str, name: str, row: int) -> list[float]:
        text = _plain(cell)
        try:
            if text.startswith("[") or (text.startswith("(") and "," in text):  # (1.5) may be an accountant's -1.5
                return [float(_WORDS.get(item, item)) for item in re.findall(r"[^][(),\s]+", text)]
            if text in _WORDS or not re.search("[.,]", text):
                return [float(_WORDS.get(text, text))]
            mark = self._marks[0] if len(self._marks) == 1 else "."
            if len(self._marks) == 1 and _GROUPED[mark].fullmatch(text):
                text = text.replace(_OTHER[mark], "")
            if not self._marks and any(pattern.fullmatch(text) for pattern in _GROUPED.values()):
                doubt = "nothing in the file tells a decimal mark from a thousands separator"
                raise self._error(name, row, f"is ambiguous: {doubt}. {_REMEDY}")
            if len(self._marks) == 2 and _DECIMAL[","].fullmatch(text):
                raise self._error(name, row, f"is ambiguous: the file has decimal points and commas. {_REMEDY}")
            return [float(text.replace(mark, "."))]
        except InputError:
            raise
        except ValueError:
            raise self._error(name, row, f"is not a number. {_REMEDY}") from None

    def _error(self, name: str, row: int, problem: str) -> InputError:
        return InputError(f"{self._path}, line {self._lines[row]}, {name}: {self._cells[name][row][:60]!r} {problem}.")


def _plain(cell: str) -> str:
    """Without a typeset minus, or the spaces and apostrophes that group thousands."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").casefold()
    return re.sub("[ '’]", "", text) if re.fullmatch(r"[-+]?\d{1,3}([ '’]\d{3})+([.,]\d*)?", text) else text
