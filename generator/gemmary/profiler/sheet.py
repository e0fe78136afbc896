"""A CSV file of problems, as a spreadsheet saves it: its header, its records and their numbers."""

import cmath
import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gemmary.errors import ManifestError, Mistake
from gemmary.hardware.spellings import squeeze
from gemmary.manifest.document import read_text

SIDES = ("m", "n", "k")
# Spreadsheets separate with semicolons or tabs in some locales.
_DELIMITERS = ",;\t|"
# A spreadsheet that splits at another delimiter than ours may start a cell after any of these.
_CELL_START = r'(?:^|[\r\n\t;|])[^\S\r\n\t]*+(?:"[^\S\r\n\t]*+)*+'
_FORMULA = r"(?=[-=+@\uff0d\uff1d\uff0b\uff20])"
_DIGIT_SEPARATORS = " '\u00a0\u202f\u2019_"
_CLOSE_THE_QUOTE = "Close it, and write values out in place of ditto marks"


class Record(NamedTuple):
    """One row of a CSV file."""

    line: int
    """The first, if a quoted cell takes it over several."""
    cells: list[str]
    text: Sequence[str]
    """Its lines of the file."""

    def cell(self, place: int) -> str:
        """The text in column `place`, which is empty if the record is too short."""
        return _from_text(self.cells[place]) if place < len(self.cells) else ""


class Sheet:
    """A CSV file, read once, with its delimiter detected.

    The header is the first line that names m, n and k, since a title may come before it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        text = read_text(path, "Save it as CSV")
        self._lines = io.StringIO(text, newline="").readlines()
        failures = []
        for self.delimiter in _DELIMITERS:
            self._records = self._read()
            try:
                self.header = next(filter(lambda each: _is_header(each.cells), self._records))
                break
            except StopIteration:
                pass
            except ManifestError as failure:
                failures.append(failure)
        else:
            rule, remedy = "no line names the columns m, n and k", "Start with m,n,k"
            raise failures[0] if failures else ManifestError(self.mistake(1, "", rule, remedy))
        headings = list(map(squeeze, self.header.cells))
        self._places = [headings.index(side) for side in SIDES]
        self._check_quotes(self.header, max_rows=0)

    def __iter__(self) -> Iterator[Record]:
        """The records under the header that are not blank."""
        for record in self._records:
            self._check_quotes(record, max_rows=1)
            yield record

    def mistake(self, line: int, field: str, rule: str, remedy: str) -> Mistake:
        return Mistake(str(self._path), line, field, rule, remedy)

    def stray_values(self, record: Record, remedy: str) -> list[Mistake]:
        """One mistake if the record has values beyond the header's last column, or else none."""
        if any(record.cells[len(self.header.cells) :]):
            return [self.mistake(record.line, "", "a value lies under no column", remedy)]
        return []

    def size(self, cell: str) -> int | None:
        """A whole number, unless it is ambiguous, like 1.000, or has lost digits, like 4.1E+03."""
        if cell.isascii() and cell.isdigit() and len(cell) <= 10:
            return int(cell)
        separators = (
            f"[{_DIGIT_SEPARATORS},]" if self.delimiter == "," else f"[{_DIGIT_SEPARATORS}]"
        )
        if re.fullmatch(rf"[0-9]{{1,3}}({separators}[0-9]{{3}})+([.,]00?)?", cell):
            cell = re.sub(rf"{separators}(?=[0-9]{{3}})", "", cell)
        if whole := re.fullmatch(r"\+?([0-9]{1,10})([.,]00?)?", cell):
            return int(whole[1])
        if number := re.fullmatch(r"([0-9])(?:[.,]([0-9]+))?[eE]\+?0*([0-9])", cell):
            digits, length = number[1] + (number[2] or ""), int(number[3]) + 1
            if len(digits) >= length and not digits[length:].strip("0"):
                return int(digits[:length])
        return None

    def number(self, cell: str) -> complex | None:
        """A finite real or complex number, with a decimal point or comma."""
        cell = re.sub(r"\s", "", cell).replace("\u2212", "-")
        # Only a file of semicolons is sure to mean a fraction by 1,024.
        if self.delimiter != ";" and re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", cell):
            return None
        try:
            value = complex(re.sub(r"i(?=\)?$)", "j", cell.replace(",", ".")))
        except ValueError:
            return None
        # NaN is how some programs write a cell that is empty.
        if not cmath.isfinite(value):
            return None
        return value if value.imag else value.real

    def _read(self) -> Iterator[Record]:
        # Only a quote that is still open takes in the line that is added here.
        reader = csv.reader([*self._lines, "\n"], delimiter=self.delimiter, skipinitialspace=True)
        start = 0
        try:
            for cells in reader:
                if cells and reader.line_num > len(self._lines):
                    rule = "a quote opens in this row and never closes"
                    raise ManifestError(self.mistake(start + 1, "", rule, _CLOSE_THE_QUOTE))
                if any(cells := [cell.strip() for cell in cells]):
                    yield Record(start + 1, cells, self._lines[start : reader.line_num])
                start = reader.line_num
        except csv.Error:
            rule = f"a cell is over {csv.field_size_limit()} characters"
            remedy = "Shorten it, or close its quote"
            raise ManifestError(self.mistake(start + 1, "", rule, remedy)) from None

    def _check_quotes(self, record: Record, max_rows: int) -> None:
        """Raises if a quoted cell has swallowed other rows.

        A cell may have several lines, but two stray quotes make one of the rows between them.
        """
        if len(record.text) > 1 and sum(map(self._is_row, record.text)) > max_rows:
            last = record.line + len(record.text) - 1
            rule = f"a quote opens in this row and takes in the rows down to line {last}"
            raise ManifestError(self.mistake(record.line, "", rule, _CLOSE_THE_QUOTE))

    def _is_row(self, line: str) -> bool:
        """Whether it has sizes, or ditto marks, under m, n and k, with or without its quotes."""
        line = line[: csv.field_size_limit()]
        quoted = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True))
        return any(
            len(cells) > max(self._places)
            and all(
                (cell := cells[place].strip()) == '"' or self.size(cell.strip('"'))
                for place in self._places
            )
            for cells in (quoted, line.split(self.delimiter))
        )


def _is_header(cells: Sequence[str]) -> bool:
    return set(map(squeeze, cells)).issuperset(SIDES)


def as_text(text: str) -> str:
    """Escapes a cell with an apostrophe wherever a spreadsheet might find a formula."""
    return re.sub(f"({_CELL_START}){_FORMULA}", r"\1'", text)


def _from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return re.sub(f"({_CELL_START})'{_FORMULA}", r"\1", cell) if "'" in cell else cell
