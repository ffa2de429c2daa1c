"""A table's other columns, each read when it is first asked for."""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Self

import numpy as np
import pyarrow as pa

from kerasrec.errors import KerasrecError

_FUTURE = re.compile(
    r"(total|next)_.*|(read|dwell|engagement|engaged)_?time.*|time_(spent|on_page).*|scroll_?(percent|depth).*"
    r"|percent_scrolled|session_?(size|length|duration|end).*|last_modified.*|ctr"
    r"|(n_|num_)?(page_?views|views|clicks|likes|shares)|(page_?view|view|click|like|share|comment)s?_count"
    r"|(is_|was_)?click(ed)?(_at|_time|_timestamp)?"
)


class Attributes(Mapping[str, pa.Array]):
    """Arrow arrays by name, with a value per row. They keep the file's types, so those of a CSV file are text.

    A column whose name says that it counts the future, such as `total_pageviews` or `read_time`, is never on offer.

    Args:
        names: The columns on offer.
        read: Gives one of them.
    """

    def __init__(self, names: Iterable[str] = (), read: Callable[[str], pa.Array] | None = None) -> None:
        self._names = tuple(name for name in names if not _counts_the_future(name))
        self._read = cache(read or {}.__getitem__)

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> Self:
        """From sequences in memory. The rows of a matrix become lists."""
        return cls(columns, lambda name: _as_array(columns[name]))

    @classmethod
    def joined(cls, parts: Sequence[tuple[Attributes, int]]) -> Self:
        """Tables end to end, each with its number of rows. A column is null in the tables that lack it."""

        def read(name: str) -> pa.Array:
            tables = [pa.table({name: part[name] if name in part else pa.nulls(rows)}) for part, rows in parts]
            with suppress(pa.ArrowException):
                return pa.concat_tables(tables, promote_options="permissive")[name].combine_chunks()
            try:  # numbers in one table may be text in another
                return pa.concat_arrays([table[name].cast(pa.large_string()).combine_chunks() for table in tables])
            except pa.ArrowException as error:
                raise KerasrecError(f"The column {name!r} does not have one type in all tables: {error}") from None

        return cls(dict.fromkeys(name for part, _ in parts for name in part), read)

    def take(self, rows: np.ndarray | slice) -> Self:
        if not self:
            return self
        return type(self)(self, lambda name: self[name][rows] if isinstance(rows, slice) else self[name].take(rows))

    def require(self, name: str, table: str) -> pa.Array:
        """A column that a model reads. `table` is what the message calls these rows."""
        if name not in self and not _counts_the_future(name):
            close = "".join(f" Did you mean {other!r}?" for other in difflib.get_close_matches(name, list(self), n=1))
            others = ", ".join(self) or "none"
            raise KerasrecError(f"The {table} have no column {name!r}.{close} Their other columns: {others}.")
        return self[name]

    def __getitem__(self, name: str) -> pa.Array:
        if _counts_the_future(name):
            raise KerasrecError(
                f"No model may read {name!r}: it counts what happens after a list is shown, so it would give the "
                "clicks away. If yours is known beforehand, rename the column."
            )
        if name not in self:
            raise KeyError(name)
        return self._read(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@cache
def _counts_the_future(name: str) -> bool:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()
    return bool(_FUTURE.fullmatch(words))


def _as_array(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return values if isinstance(values, pa.Array) else pa.array(values)
