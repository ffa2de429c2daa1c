"""Columns of text that remember where each row came from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.errors import KerasrecError
from kerasrec.reading.options import MAX_LINE
from kerasrec.reading.schemas import shorten

TEXT = pa.large_string()
Column: TypeAlias = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class Table:
    """Rows of a file. A column holds trimmed text with `""` for a missing value, or lists of such text."""

    name: str
    columns: dict[str, Column]
    lines: np.ndarray
    unit: str = "line"
    unread: tuple[str, ...] = ()
    """The names of the file's other columns."""

    @classmethod
    def join(cls, blocks: Iterable[Self]) -> Self:
        """Consecutive blocks of one file. A field that some block lacks is empty there."""
        blocks = list(blocks)
        fields = dict.fromkeys(field for block in blocks for field in block.columns)
        columns = {field: pa.chunked_array([block.text(field) for block in blocks]) for field in fields}
        return replace(blocks[0], columns=columns, lines=np.concatenate([block.lines for block in blocks]))

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, field: str) -> Column:
        """One value per row: the first of a list, or `""` if the file lacks the field."""
        column = self.columns.get(field)
        if column is None:
            return pa.repeat(pa.scalar("", TEXT), len(self))
        if column.type == TEXT:
            return column
        return pc.list_slice(column, 0, 1, return_fixed_size_list=True).values.fill_null("")

    def only(self, *fields: str) -> Self:
        return replace(self, columns={field: self.columns[field] for field in fields if field in self.columns})

    def filter(self, keep: np.ndarray) -> Self:
        if keep.all():
            return self
        columns = {field: column.filter(keep) for field, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[keep])

    def fault(self, row: int | np.integer, cause: str) -> KerasrecError:
        return KerasrecError(f"{self.name}, {self.unit} {self.lines[row]}: {cause}")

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


def as_text(column: Column) -> pa.Array:
    """A column of any type in the form that `Table` holds."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        return pa.LargeListArray.from_arrays(np.r_[0, np.cumsum(list_lengths(column))], as_text(column.flatten()))
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        column = column.cast(pa.int64())  # one missing value turns pandas's whole numbers into floats
    return pc.utf8_trim_whitespace(column.cast(TEXT)).fill_null("")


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
