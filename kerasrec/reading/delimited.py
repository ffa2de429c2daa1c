"""CSV and TSV files as people save them."""

import csv
import io
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kerasrec.errors import KerasrecError
from kerasrec.reading import files
from kerasrec.reading.files import Lines
from kerasrec.reading.options import MAX_LINE
from kerasrec.reading.schemas import ARTICLES, MIND_BEHAVIORS, Places, Selection, shorten
from kerasrec.reading.table import TEXT, Block, as_cells

SEPARATORS = "\t,;|"
LINES_ABOVE = 30
"""How far down the table may start."""
_Rows = tuple[list[pa.Array], np.ndarray]


def read_delimited(lines: Lines, selection: Selection) -> Iterator[Block]:
    """Yields the file's rows in blocks."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    if not (found := _find_table(lines, selection)):
        return
    separator, header, places, first_row = found
    wanted = sorted({place for place in places.values() if place < len(header)})
    quoted = None if separator == "\t" else True
    start = lines.count - bool(first_row)
    while text := first_row + lines.read(files.BLOCK):
        if quoted is None and '"' in text:
            quoted = _is_quoted_tsv(text)
        layout = (separator, bool(quoted), len(header), wanted)
        cells, numbers = _parse(text, start, *layout) or _parse_rows(text, start, lines, *layout)
        # Files joined end to end repeat the header.
        same = [pc.equal(column, header[place]) for place, column in zip(wanted, cells, strict=True)]
        if not (keep := ~np.logical_and.reduce(same)).all():
            cells, numbers = [column.filter(keep) for column in cells], numbers[keep]
        yield Block(header, places, dict(zip(wanted, cells, strict=True)), numbers, trimmed=True)
        first_row, start = "", lines.count


def _find_table(lines: Lines, selection: Selection) -> tuple[str, list[str], Places, str] | None:
    """The separator, the header and the fields' places, with the first row if there is no header. None if empty."""
    above: list[tuple[int, list[str]]] = []
    while lines.count < LINES_ABOVE and (line := lines.read()):
        readings = {separator: _cells(line, separator) for separator in SEPARATORS}
        for separator, cells in sorted(
            readings.items(), key=lambda pair: (-len(selection.find(pair[1])), -len(pair[1]))
        ):
            named = all(_is_title(earlier) for _, earlier in above) and selection.schema.headerless(cells)
            if named and len(selection.find(cells)) < 2:
                header = [next((name for name in named if named[name] == place), "") for place in range(len(cells))]
                places = replace(selection, columns="").resolve(header, lines.name)
            elif selection.schema.fits(selection.find(cells)):
                header, places, line = cells, selection.resolve(cells, f"{lines.name}, line {lines.count}"), ""
            else:
                continue
            if above:
                message = "%s: the table starts on line %d, and the text above it is ignored."
                logging.getLogger("kerasrec").warning(message, lines.name, lines.count)
            return separator, header, places, line
        if any(widest := max(readings.values(), key=len)):
            above.append((lines.count, readings["\t"] if len(readings["\t"]) > 2 else widest))
    if not above:
        if any(text.strip() for text in iter(lambda: lines.read(files.BLOCK), "")):
            raise KerasrecError(f"{lines.name}: the table must start within the first {LINES_ABOVE} lines.")
        return None
    number, cells = max(above, key=lambda row: (len(selection.find(row[1])), not _is_title(row[1])))
    where = f"{lines.name}, line {number}"
    for other, name in ((MIND_BEHAVIORS, "behaviors.tsv"), (ARTICLES, "news.tsv")):
        if other is not selection.schema and other.headerless(cells):
            raise KerasrecError(f"{where}: this looks like a row of MIND's {name}. Are the files swapped?")
    if "\0" in "".join(cells):
        raise KerasrecError(f"{where}: this is not a text table. If it is UTF-16, pass --encoding=utf-16-le.")
    selection.resolve(cells, where)
    raise KerasrecError(f"{where}: {shorten(', '.join(cells))} is not a header.")


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _is_title(cells: list[str]) -> bool:
    """Whether a line can be no row of data: a caption, or the numbers that pandas gives to unnamed columns."""
    filled = list(filter(None, cells))
    return len(filled) < 3 or filled == [str(number) for number in range(len(filled))]


def _is_quoted_tsv(text: str) -> bool:
    """MIND's own TSV has no quoting, and titles that start with a quotation mark. pandas and spreadsheets quote every
    field that holds one. A "field" with both a tab and a line break is two rows with a stray mark each."""
    field = r'(?:[^"\n\t]*| *"(?:[^"\t]|"")*"|"(?:[^"\n]|"")*")'
    unfinished = r'(?:"(?:[^"\t]|"")*)?' if len(text) >= files.BLOCK else ""
    return _matches(text, rf"(?:{field}[\t\n])*{unfinished}")


def _parse(text: str, start: int, separator: str, quoted: bool, width: int, wanted: list[int]) -> _Rows | None:
    """The wanted columns of a block that follows line `start`, and each row's line.

    Arrow knows no line numbers and forgives broken quoting, so this gives up unless each line is one full row.
    """
    if quoted and '"' in text and not _matches(text, rf'(?:(?:[^"\n{separator}]*|"(?:[^"\n]|"")*")[\n{separator}])*'):
        return None
    names, data = [str(place) for place in range(width)], text.encode()
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quoted and '"', ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, TEXT), include_columns=list(map(str, wanted))
            ),
        )
        cells = [as_cells(column) for column in table.columns]
        if not np.logical_and.reduce([pc.equal(column, "") for column in cells]).any():
            return cells, start + 1 + np.arange(len(table))
    return None


def _parse_rows(
    text: str, start: int, lines: Lines, separator: str, quoted: bool, width: int, wanted: list[int]
) -> _Rows:
    """As `_parse`, row by row. Reads on from `lines` if the block ends inside a quoted field."""
    end = lines.count
    reader = csv.reader(
        chain(io.StringIO(text), iter(lines.read, "")),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    rows, numbers = [], []
    while (line := start + reader.line_num + 1) <= end:
        try:
            cells = next(reader)
        except csv.Error as error:
            raise KerasrecError(
                f"{lines.name}, line {line}: a quoted field does not end properly ({error}). "
                'Inside a quoted field, a quotation mark is written twice ("").'
            ) from None
        if not "".join(cells).strip():
            continue
        if len(cells) < width or "".join(cells[width:]).strip():
            hint = "Is the file cut off?" if len(cells) < width else "Does a value hold the separator?"
            raise KerasrecError(
                f"{lines.name}, line {line}: expected {width} fields but found {len(cells)}, in "
                f"{shorten(separator.join(cells))}. {hint}"
            )
        rows.append(cells)
        numbers.append(line)
    columns = [as_cells(pa.array([row[place] for row in rows], TEXT)) for place in wanted]
    return columns, np.array(numbers, np.int64)


def _matches(text: str, pattern: str) -> bool:
    """A full match by Arrow's engine, which takes linear time."""
    return pc.match_substring_regex(pa.scalar(text, TEXT), rf"\A{pattern}\z").as_py()
