"""One way to read a table, whatever its format."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

from kerasrec.errors import KerasrecError
from kerasrec.reading import files
from kerasrec.reading.delimited import read_delimited
from kerasrec.reading.files import File, Lines, open_binary, split_name
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import Places, Schema
from kerasrec.reading.table import TEXT, Column, Table, as_text

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "File | pd.DataFrame"
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson", ".json")
SPREADSHEETS = (".xlsx", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", *PARQUET, *JSON_LINES)


def read_table(source: Source, schema: Schema, options: ReadOptions) -> Table:
    return Table.join(read_blocks(source, schema, options))


def read_blocks(source: Source, schema: Schema, options: ReadOptions) -> Iterator[Table]:
    """Yields a table's rows in blocks, so that a large file is never in memory as a whole."""
    blocks = _from_file(source, schema, options) if isinstance(source, File) else [_from_frame(source, schema, options)]
    empty = True
    for block in filter(len, blocks):
        empty = False
        yield block.check_lengths()
    if empty:
        raise KerasrecError(f"{source if isinstance(source, File) else 'The DataFrame'} holds no rows.")


def _from_file(file: File, schema: Schema, options: ReadOptions) -> Iterator[Table]:
    suffix = split_name(file)[1]
    if suffix in SPREADSHEETS:
        raise KerasrecError(f"{file} is a spreadsheet. Save it as CSV in UTF-8.")
    with open_binary(file) as stream:
        if suffix in PARQUET:
            # Parquet seeks, which in a compressed stream means unpacking it again.
            parquet = pyarrow.parquet.ParquetFile(stream if isinstance(file, Path) else pa.BufferReader(stream.read()))
            header = parquet.schema_arrow.names
            places = schema.resolve(header, options.columns, str(file))
            done = 0
            for batch in parquet.iter_batches(2**17, columns=list({header[place] for place in places.values()})):
                columns = {field: batch[header[place]] for field, place in places.items()}
                yield _typed(str(file), columns, done + 1 + np.arange(len(batch)), "row", header, places)
                done += len(batch)
        else:
            read = _from_json_lines if suffix in JSON_LINES else read_delimited
            yield from read(Lines(stream, str(file), options.encoding), schema, options.columns)


def _from_json_lines(lines: Lines, schema: Schema, columns: str) -> Iterator[Table]:
    header: list[str] = []
    texts: list[tuple[str, pa.DataType]] = []
    while text := lines.read(files.BLOCK):
        rows = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text[:-1]], TEXT), "\n").flatten())
        filled = np.flatnonzero(pc.not_equal(rows, ""))
        if not len(filled):
            continue
        numbers = lines.count - len(rows) + 1 + filled
        parse = partial(_parse_json, rows.take(filled), texts, Table(lines.name, {}, numbers))
        table = parse()
        # Arrow reads text that looks like a time as one, and drops its zone.
        if guessed := [(field.name, TEXT) for field in table.schema if pa.types.is_timestamp(field.type)]:
            texts.extend(guessed)
            table = parse()
        header += [name for name in table.column_names if name not in header]
        places = schema.resolve(header, columns, f"{lines.name}, line {numbers[0]}")
        found = {field: table[header[place]] for field, place in places.items() if header[place] in table.column_names}
        yield _typed(lines.name, found, numbers, "line", header, places)


def _parse_json(rows: pa.Array, texts: list[tuple[str, pa.DataType]], block: Table) -> pa.Table:
    """Parses lines of JSON, reading the keys in `texts` as text."""
    not_an_object = "each line must be one JSON object, in valid JSON."

    def parse(count: int) -> pa.Table | str:
        """The first `count` rows, or what is wrong with them."""
        data = pc.binary_join(pa.LargeListArray.from_arrays([0, count], rows), pa.scalar("\n", TEXT))[0].as_buffer()
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=pa.schema(texts)),
            )
        except pa.ArrowInvalid as error:
            changed = re.search(r"Column\(/(.+)\) changed from (\w+) to (\w+)", str(error))
            if changed:
                return changed.expand(r"\1 changes from \2 to \3, but a key must keep one type.")
            return not_an_object
        return table if len(table) == count else not_an_object

    if not isinstance(table := parse(len(rows)), str):
        return table
    # Arrow's message need not say where the fault is, so find the shortest start that fails.
    row = bisect_left(range(1, len(rows)), True, key=lambda count: isinstance(parse(count), str))
    raise block.fault(row, parse(row + 1))


def _from_frame(frame: "pd.DataFrame", schema: Schema, options: ReadOptions) -> Table:
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [str(name) for name in frame.columns]
    name = f"The {'articles' if 'title' in schema.names else 'events'} DataFrame"
    places = schema.resolve(header, options.columns, name)
    columns = {}
    for field, place in places.items():
        try:
            columns[field] = pa.array(frame.iloc[:, place])
        except (pa.ArrowException, OverflowError):  # numbers among text
            columns[field] = pa.array(frame.iloc[:, place].astype("string"))
    return _typed(name, columns, np.arange(len(frame)), "position", header, places)


def _typed(
    name: str, columns: dict[str, Column], lines: np.ndarray, unit: str, header: Sequence[str], places: Places
) -> Table:
    texts = {}
    for field, column in columns.items():
        if field.endswith("_id") and column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53:
            raise KerasrecError(
                f"{name}: {header[places[field]]!r} holds ids that floats have rounded. Load them as text."
            )
        try:
            texts[field] = as_text(column)
        except pa.ArrowException as error:
            raise KerasrecError(f"{name}: {header[places[field]]!r} cannot be read as text: {error}") from None
    unread = tuple(column for place, column in enumerate(header) if place not in places.values())
    return Table(name, texts, lines, unit, unread)
