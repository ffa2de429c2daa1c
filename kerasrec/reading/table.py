"""Columns of text that remember where each row came from."""

import dataclasses
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.attributes import Attributes
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import MAX_LINE
from kerasrec.reading.schemas import Places, shorten

TEXT = pa.large_string()
type Column = pa.Array | pa.ChunkedArray
_PER_FILE = 2**40


class Block(NamedTuple):
    """Some rows as a file holds them: its header, each field's place in that, the columns by place, and the lines."""

    header: list[str]
    places: Places
    columns: dict[int, Column]
    lines: np.ndarray
    unit: str = "line"
    trimmed: bool = False


@dataclass(frozen=True)
class Table:
    """Rows of one or more files.

    A column holds trimmed text with `""` for a missing value, or lists of such text. Times that a file holds as
    timestamps or whole numbers stay so.
    """

    name: str
    columns: dict[str, Column]
    lines: np.ndarray
    """Each row's place, which `where` spells out. The high bits count the files."""
    files: tuple[str, ...] = ()
    """What a message puts before the number of a row of each file, such as `events.csv, line`."""
    attributes: Attributes = dataclasses.field(default_factory=Attributes)
    """The files' other columns."""

    @classmethod
    def join(cls, blocks: Iterable[Self]) -> Self:
        """Blocks end to end. A field that some block lacks is empty there."""
        blocks = list(blocks)
        columns = {}
        for field in dict.fromkeys(field for block in blocks for field in block.columns):
            parts = [block.columns.get(field) for block in blocks]
            if any(part is None or part.type != parts[0].type for part in parts):  # type: ignore[union-attr]
                parts = [block.text(field) for block in blocks]
            columns[field] = pa.chunked_array([chunk for part in parts for chunk in getattr(part, "chunks", [part])])
        files = {file: n for n, file in enumerate(dict.fromkeys(file for block in blocks for file in block.files))}
        starts = [np.array([files[file] for file in block.files], np.int64) * _PER_FILE for block in blocks]
        lines = [start[b.lines // _PER_FILE] + b.lines % _PER_FILE for start, b in zip(starts, blocks, strict=True)]
        attributes = Attributes.joined([(block.attributes, len(block)) for block in blocks])
        return cls(blocks[0].name, columns, np.concatenate(lines), tuple(files), attributes)

    @property
    def unread(self) -> tuple[str, ...]:
        return tuple(self.attributes)

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, field: str) -> Column:
        """One value per row: the first of a list, or `""` if the file lacks the field."""
        column = self.columns.get(field)
        if column is None:
            return pa.repeat(pa.scalar("", TEXT), len(self))
        if pa.types.is_large_list(column.type):
            column = pc.list_element(pc.list_slice(column, 0, 1, return_fixed_size_list=True), 0)
        return column.cast(TEXT).fill_null("")

    def only(self, *fields: str) -> Self:
        return replace(self, columns={field: self.columns[field] for field in fields if field in self.columns})

    def filter(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        columns = {field: column.filter(keep) for field, column in self.columns.items()}
        attributes = self.attributes.take(np.flatnonzero(keep))
        return replace(self, columns=columns, lines=self.lines[keep], attributes=attributes)

    def where(self, row: int | np.integer) -> str:
        """A row's file and line."""
        file, line = divmod(int(self.lines[row]), _PER_FILE)
        return f"{self.files[file]} {line}" if self.files else self.name

    def fault(self, row: int | np.integer, cause: str) -> KerasrecError:
        return KerasrecError(f"{self.where(row)}: {cause}")

    def refuse(self, bad: np.ndarray | Column, field: str, cause: str) -> None:
        """Raises for the first bad row, if there is one, and quotes its value of `field` before `cause`."""
        for row in np.flatnonzero(bad)[:1]:
            raise self.fault(row, f"{field} {shorten(self.text(field)[row].as_py())} {cause}")

    def require(self, field: str) -> None:
        for row in np.flatnonzero(pc.equal(self.text(field), ""))[:1]:
            raise self.fault(row, f"{field} is empty.")

    def check_lengths(self) -> Self:
        for field, column in self.columns.items():
            if column.type == TEXT:
                self.refuse(pc.greater(pc.binary_length(column), MAX_LINE), field, f"is over {MAX_LINE:,} bytes long.")
        return self


def as_cells(column: Column, ids: bool = False) -> pa.Array:
    """A column of any type in the form that `Table` holds. If it holds `ids`, rounded ones raise `ValueError`."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_cells(column.dictionary_decode(), ids)
    if isinstance(column, pa.ExtensionArray):
        return as_cells(column.storage, ids)
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        offsets = np.r_[0, np.cumsum(list_lengths(column))]
        return pa.LargeListArray.from_arrays(offsets, as_cells(column.flatten(), ids))
    if pa.types.is_timestamp(kind) and not ids:
        return column
    if pa.types.is_floating(kind):
        numbers = column.to_numpy(zero_copy_only=False)
        if ids and (np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)).any():
            raise ValueError(f"it holds ids that floats have rounded ({numbers.dtype}). Load them as text or integers")
        column = pa.array(numbers.astype(np.float64), from_pandas=True)
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        with suppress(pa.ArrowInvalid):  # one missing value turns pandas's whole numbers into floats
            column = column.cast(pa.int64() if pa.types.is_floating(kind) else pa.decimal256(76))
    if kind == pa.binary(16):
        codes, distinct = factorize(column.cast(pa.binary()).fill_null(b""))
        return pa.array([str(uuid.UUID(bytes=value)) if value else "" for value in distinct.to_pylist()], TEXT).take(
            codes
        )
    text = column.cast(TEXT).fill_null("")
    if pa.types.is_decimal(column.type) and column.type.scale:
        return pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    return text if pa.types.is_integer(column.type) else pc.utf8_trim_whitespace(text)


def list_lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)


def factorize(column: Column) -> tuple[np.ndarray, pa.Array]:
    """Each value's place among the distinct values, and those values in order of appearance."""
    encoded = pc.dictionary_encode(column)
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    return np.concatenate([chunk.indices.to_numpy() for chunk in chunks]), chunks[-1].dictionary


def lookup(values: Column, known: pa.Array) -> np.ndarray:
    """Each value's place in `known`, or -1."""
    return np.array(pc.index_in(values, known).fill_null(-1))


def strings(column: Column) -> np.ndarray:
    """An object array of `str`."""
    return column.to_numpy(zero_copy_only=False)
