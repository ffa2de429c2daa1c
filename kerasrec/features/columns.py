"""A column as a feature wants it, whether its file had types or was text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.ragged import Ragged


def texts(column: pa.Array) -> list[str]:
    return column.cast(pa.large_string()).fill_null("").to_pylist()


def distinct(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """The distinct values as text, and each row's place among them. The last is the empty one."""
    encoded = pc.dictionary_encode(column)
    return [*texts(encoded.dictionary), ""], encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()


def numbers(column: pa.Array) -> np.ndarray:
    """NaN where there is none."""
    if _is_text(column):
        column = pc.if_else(pc.equal(column := pc.utf8_trim_whitespace(column), ""), None, column)
    return column.cast(pa.float64()).to_numpy(zero_copy_only=False)


def lists(column: pa.Array, separators: str) -> tuple[pa.Array, Ragged]:
    """The items of all rows, and each row's places among them. Text such as `["a", "b"]` or `a|b` is split."""
    if _is_text(column) or pa.types.is_null(column.type):
        text = pc.utf8_trim(column.cast(pa.large_string()), "[] \"'\n")
        column = pc.split_pattern_regex(pc.if_else(pc.equal(text, ""), None, text), rf"[\s\"']*[{separators}][\s\"']*")
    items, lengths = pc.list_flatten(column), pc.list_value_length(column).fill_null(0).to_numpy()
    return items, Ragged.from_lengths(np.arange(len(items)), lengths.astype(np.int64))


def _is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
