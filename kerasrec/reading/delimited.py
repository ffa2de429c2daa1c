"""CSV and TSV files as people save them."""

import csv
import io
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kerasrec.errors import KerasrecError
from kerasrec.reading import files
from kerasrec.reading.files import Lines
from kerasrec.reading.options import MAX_LINE
from kerasrec.reading.schemas import ARTICLES, MIND_BEHAVIORS, Places, Schema, shorten
from kerasrec.reading.table import TEXT, Table, as_text

SEPARATORS = "\t,;|"
LINES_ABOVE = 30
"""How far down the table may start."""


@dataclass
class _Layout:
    separator: str
    places: Places
    width: int
    header: list[str]
    """Empty for a file that has none."""
    quoted: bool | None = None
    """Whether quotation marks enclose fields or are plain text. Unknown until one is seen."""


def read_delimited(lines: Lines, schema: Schema, columns: str) -> Iterator[Table]:
    """Yields the file's rows in blocks."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    layout, first_row = _find_table(lines, schema, columns)
    unread = tuple(name for place, name in enumerate(layout.header) if name and place not in layout.places.values())
    start = lines.count - bool(first_row)
    while text := first_row + lines.read(files.BLOCK):
        cells, numbers = _parse(text, start, lines, layout)
        table = Table(lines.name, dict(zip(layout.places, cells, strict=True)), numbers, unread=unread)
        if layout.header:  # files joined end to end repeat it
            same = [pc.equal(table.columns[field], layout.header[place]) for field, place in layout.places.items()]
            table = table.filter(~np.logical_and.reduce(same))
        yield table
        first_row, start = "", lines.count


def _find_table(lines: Lines, schema: Schema, columns: str) -> tuple[_Layout, str]:
    """Reads up to the header or, where there is none, up to the first row, which it returns too."""
    above: list[tuple[int, list[str]]] = []
    while lines.count < LINES_ABOVE and (line := lines.read()):
        readings = {separator: _cells(line, separator) for separator in SEPARATORS}
        widest = max(readings.values(), key=len)
        for separator, cells in readings.items():
            header, places = cells, None
            if schema.fits(schema.find(cells, columns)):
                places = schema.resolve(cells, columns, f"{lines.name}, line {lines.count}")
            elif all(_is_title(earlier) for _, earlier in above):
                header, places = [], schema.headerless(cells)
            if places:
                if above:
                    logging.getLogger("kerasrec").warning(
                        "%s: the table starts on line %d, and the text above it is ignored.", lines.name, lines.count
                    )
                return _Layout(separator, places, len(cells), header), "" if header else line
        if any(widest):
            above.append((lines.count, readings["\t"] if len(readings["\t"]) > 2 else widest))
    if not above:
        raise KerasrecError(f"{lines.name} is empty.")
    number, cells = max(above, key=lambda row: (len(schema.find(row[1], columns)), not _is_title(row[1])))
    where = f"{lines.name}, line {number}"
    for other, name in ((MIND_BEHAVIORS, "behaviors.tsv"), (ARTICLES, "news.tsv")):
        if other is not schema and other.headerless(cells):
            raise KerasrecError(f"{where}: this looks like a row of MIND's {name}. Are the files swapped?")
    if "\0" in "".join(cells):
        raise KerasrecError(f"{where}: this is not a text table. If it is UTF-16, pass --encoding=utf-16-le.")
    schema.resolve(cells, columns, where)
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


def _parse(text: str, start: int, lines: Lines, layout: _Layout) -> tuple[list[pa.Array], np.ndarray]:
    """The wanted columns of a block that follows line `start`, and each row's line."""
    separator = layout.separator
    plain = rf'[^"\n{separator}]*'
    if layout.quoted is None and '"' in text:
        # MIND's own TSV has no quoting, and titles that start with a quotation mark. pandas and spreadsheets quote
        # every field that holds one. A "field" with both a tab and a line break is two rows with a stray mark each.
        field = rf'(?:{plain}| *"(?:[^"\t]|"")*"|"(?:[^"\n]|"")*")'
        unfinished = r'(?:"(?:[^"\t]|"")*)?' if len(text) >= files.BLOCK else ""
        layout.quoted = separator != "\t" or _matches(text, rf"(?:{field}[\t\n])*{unfinished}")
    # Arrow is fast, but knows no line numbers and forgives broken quoting, so it gets only blocks of one row per line.
    if not layout.quoted or '"' not in text or _matches(text, rf'(?:(?:{plain}|"(?:[^"\n]|"")*")[\n{separator}])*'):
        names = [str(place) for place in range(layout.width)]
        wanted = [names[place] for place in layout.places.values()]
        data = text.encode()
        with suppress(pa.ArrowInvalid):  # a row of another width is judged below, as is one that may be blank
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, quote_char='"' if layout.quoted else False, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, TEXT), include_columns=list(set(wanted))
                ),
            )
            cells = [as_text(table[name]) for name in wanted]
            if not np.logical_and.reduce([pc.equal(column, "") for column in cells]).any():
                return cells, start + 1 + np.arange(len(table))
    return _parse_rows(text, start, lines, layout)


def _parse_rows(text: str, start: int, lines: Lines, layout: _Layout) -> tuple[list[pa.Array], np.ndarray]:
    """As `_parse`, row by row. Reads on from `lines` if the block ends inside a quoted field."""
    end = lines.count
    reader = csv.reader(
        chain(io.StringIO(text), iter(lines.read, "")),
        delimiter=layout.separator,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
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
        if len(cells) < layout.width or "".join(cells[layout.width :]).strip():
            hint = "Is the file cut off?" if len(cells) < layout.width else "Does a value hold the separator?"
            raise KerasrecError(
                f"{lines.name}, line {line}: expected {layout.width} fields but found {len(cells)}, in "
                f"{shorten(layout.separator.join(cells))}. {hint}"
            )
        rows.append(cells)
        numbers.append(line)
    columns = [as_text(pa.array([row[place] for row in rows], TEXT)) for place in layout.places.values()]
    return columns, np.array(numbers, np.int64)


def _matches(text: str, pattern: str) -> bool:
    """A full match by Arrow's engine, which takes linear time."""
    return pc.match_substring_regex(pa.scalar(text, TEXT), rf"\A{pattern}\z").as_py()
