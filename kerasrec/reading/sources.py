"""One way to read a table, whatever its format and however many files hold it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.attributes import Attributes
from kerasrec.errors import KerasrecError
from kerasrec.reading.files import File, partition, stamp
from kerasrec.reading.formats import read_file, read_frame
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import ARTICLES, OTHER, READER, Schema, Selection
from kerasrec.reading.table import TEXT, Block, Column, Table, as_cells

if TYPE_CHECKING:
    import pandas as pd

type Part = File | pd.DataFrame
type Source = Part | tuple[Part, ...]
"""A table, or the parts that make one when put end to end."""


def read_table(source: Source, schema: Schema, options: ReadOptions) -> Table:
    return read_tables([source], schema, options)[0]


def read_tables(sources: Sequence[Source], schema: Schema, options: ReadOptions) -> list[Table]:
    """The tables of one log, which all take their reader from one column."""
    tables = [list(read_blocks(source, schema, options)) for source in sources]
    best = _reader_column([block for blocks in tables for block in blocks])

    def settled(block: Table) -> Table:
        columns = {field: column for field, column in block.columns.items() if not field.startswith(READER)}
        return replace(block, columns=columns | ({"user_id": block.columns[best]} if best in block.columns else {}))

    return [Table.join(map(settled, blocks)) for blocks in tables]


def _reader_column(blocks: list[Table]) -> str:
    """Of several ids, the one that most rows have. One with far fewer values than the first is not a reader's."""
    fields = dict.fromkeys(field for block in blocks for field in block.columns if field.startswith(READER))
    ids = {field: pa.chunked_array([block.text(field) for block in blocks]) for field in fields}
    filled = {field: pc.sum(pc.not_equal(column, "")).as_py() for field, column in ids.items()}
    first = next(iter(fields), "")
    for field in sorted(fields, key=lambda field: -filled[field]):
        if filled[field] > filled[first] and 2 * len(pc.unique(ids[field])) >= len(pc.unique(ids[first])):
            message = "%s: the reader is %s, the id that most rows have. To choose, use --columns user_id=NAME."
            logging.getLogger("kerasrec").info(message, blocks[0].name, field.removeprefix(READER))
            return field
    return first


def read_blocks(source: Source, schema: Schema, options: ReadOptions) -> Iterator[Table]:
    """Yields a table's rows in blocks, so that a large file is never in memory as a whole."""
    parts = source if isinstance(source, tuple) else (source,)
    frame = f"The {'articles' if schema is ARTICLES else 'events'} DataFrame"
    numbered = [f"{frame} {number}" for number in range(1, len(parts) + 1)] if len(parts) > 1 else [frame]
    names = [str(part) if isinstance(part, File) else name for part, name in zip(parts, numbered, strict=True)]
    whole = names[0] + (f" (with {len(parts) - 1:,} more)" if len(parts) > 1 else "")
    empty = True
    for part, name in zip(parts, names, strict=True):
        for table in _read_part(part, name, Selection(schema, options.columns), options.encoding):
            empty = False
            yield replace(table, name=whole).check_lengths()
    if empty:
        raise KerasrecError(f"{whole} is empty: it holds no rows.")


def _read_part(part: Part, name: str, selection: Selection, encoding: str) -> Iterator[Table]:
    """The blocks of one file or DataFrame, which is read again for each other column that is asked for."""
    is_file = isinstance(part, File)
    keys, first_stamp = (partition(part), stamp(part)) if is_file else ({}, None)
    part = part if isinstance(part, File) else part.copy(deep=False)
    selection = replace(selection, partition=tuple(keys))

    def blocks(other: str = "") -> Iterator[Block]:
        wanted = replace(selection, other=other)
        for block in read_file(part, wanted, encoding) if is_file else read_frame(part, wanted, name):
            header = selection.complete(block.header)
            for place in set(block.places.values()) - set(block.columns):
                value = keys[header[place]] if place >= len(block.header) else None
                block.columns[place] = pa.repeat(pa.scalar(value, TEXT), len(block.lines))
            if len(block.lines):
                yield block._replace(header=header)

    @cache
    def read_other(other: str) -> list[Column | None]:
        if is_file and stamp(part) != first_stamp:
            raise KerasrecError(f"{name} has changed since it was read, so {other!r} cannot be added. Load it again.")
        return [block.columns.get(block.places.get(OTHER, -1)) for block in blocks(other)]

    for number, block in enumerate(blocks()):
        others = (other for place, other in enumerate(block.header) if other and place not in block.places.values())
        attributes = Attributes(dict.fromkeys(others), partial(_other_column, read_other, number))
        columns = {field: _field(block, field, name) for field in block.places}
        yield Table(name, columns, block.lines, (f"{name}, {block.unit}",), attributes)


def _other_column(read: Callable[[str], list[Column]], block: int, name: str) -> pa.Array:
    column = pa.chunked_array(read(name)[block]).combine_chunks()
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _field(block: Block, field: str, name: str) -> Column:
    column = block.columns[block.places[field]]
    if (block.trimmed and not column.null_count) or (
        field in ("timestamp", "published") and pa.types.is_integer(column.type)
    ):
        return column
    try:
        return as_cells(column, ids="_id" in field or field in ("history", "candidates"))
    except (pa.ArrowException, ValueError) as error:
        raise KerasrecError(f"{name}: {block.header[block.places[field]]!r} cannot be read: {error}.") from None
