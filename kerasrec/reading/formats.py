"""The rows of one file or DataFrame, in the types that it has."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet

from kerasrec.errors import KerasrecError
from kerasrec.reading import files
from kerasrec.reading.delimited import read_delimited
from kerasrec.reading.files import JSON_LINES, PARQUET, SPREADSHEETS, File, Lines, open_binary, split_name
from kerasrec.reading.schemas import Selection
from kerasrec.reading.table import TEXT, Block, Table

if TYPE_CHECKING:
    import pandas as pd


def read_file(file: File, selection: Selection, encoding: str) -> Iterator[Block]:
    """Yields a file's rows in blocks. An empty file has none."""
    suffix = split_name(file)[1]
    if suffix in SPREADSHEETS:
        raise KerasrecError(f"{file} is a spreadsheet. Save it as CSV in UTF-8.")
    with open_binary(file) as stream:
        start = stream.read(4)
        stream.seek(0)
        if start == b"PAR1" or (start and suffix in PARQUET):  # Hive and Athena give their files no suffix
            yield from _from_parquet(file, stream, selection)
        else:
            read = _from_json_lines if suffix in JSON_LINES else read_delimited
            with closing(Lines(stream, str(file), encoding)) as lines:
                yield from read(lines, selection)


def read_frame(frame: pd.DataFrame, selection: Selection, name: str) -> Iterator[Block]:
    if not len(frame):
        return
    if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [str(column) for column in frame.columns]
    places = selection.resolve(header, name)
    try:
        columns = {place: from_series(frame.iloc[:, place]) for place in places.values()}
    except UnicodeError as error:
        raise KerasrecError(f"{name} holds text that is not valid Unicode: {error}.") from None
    yield Block(header, places, columns, np.arange(len(frame)), "position")


def from_series(series: pd.Series) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(series)
    with suppress(pa.ArrowException, OverflowError):  # vectors of several types, or lists among them
        return pa.array([cell.tolist() if hasattr(cell, "tolist") else cell for cell in series], from_pandas=True)
    return pa.array(series.astype("string"))  # numbers among text, or objects such as UUIDs


def _from_parquet(file: File, stream: IO[bytes], selection: Selection) -> Iterator[Block]:
    # Parquet seeks, which in a compressed stream means unpacking it again.
    plain = isinstance(file, Path) and file.suffix.lower() != ".gz"
    parquet = pyarrow.parquet.ParquetFile(stream if plain else pa.BufferReader(stream.read()))
    if not parquet.metadata.num_rows:
        return
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    size = sum(g.total_byte_size + 8 * max(g.column(n).num_values for n in range(g.num_columns)) for g in groups)
    files.check_unpacked(file, size, files.packed_size(file))
    header = parquet.schema_arrow.names
    places = selection.resolve(header, str(file))
    wanted = {place: header[place] for place in places.values() if place < len(header)}
    done = 0
    for batch in parquet.iter_batches(2**17, columns=list(wanted.values())):
        columns = {place: batch[name] for place, name in wanted.items()}
        yield Block(header, places, columns, done + 1 + np.arange(len(batch)), "row")
        done += len(batch)


def _from_json_lines(lines: Lines, selection: Selection) -> Iterator[Block]:
    header: list[str] = []
    texts: list[tuple[str, pa.DataType]] = []
    while text := lines.read(files.BLOCK):
        rows = pc.utf8_trim_whitespace(pc.split_pattern(pa.array([text[:-1]], TEXT), "\n").flatten())
        filled = np.flatnonzero(pc.not_equal(rows, ""))
        if not len(filled):
            continue
        numbers = lines.count - len(rows) + 1 + filled
        parse = partial(_parse_json, rows.take(filled), texts, Table(lines.name, {}, numbers, (f"{lines.name}, line",)))
        table = parse()
        # Arrow reads text that looks like a time as one, and drops its zone.
        if guessed := [(field.name, TEXT) for field in table.schema if pa.types.is_timestamp(field.type)]:
            texts.extend(guessed)
            table = parse()
        header = list(dict.fromkeys([*header, *table.column_names]))
        places = selection.resolve(header, f"{lines.name}, line {numbers[0]}")
        columns = {place: table[name] for place, name in enumerate(header) if name in table.column_names}
        yield Block(header, places, columns, numbers)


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
