"""Which of the events' other columns the signals read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.signals.successors import MOST_CONTEXT

MOST_VALUES = 256
_USUAL = [
    re.compile(rf"(\w+[_.])?({names})", re.IGNORECASE)
    for names in ("region", "device(_?(type|group|category))?", "environment|platform", "country", "os")
]
_PAGE = re.compile(r"((current|page)_?)?article(_?id)?", re.IGNORECASE)


@dataclass(frozen=True)
class Context:
    values: dict[str, list[str]] = field(default_factory=dict)
    """For each column, the values whose readers are counted apart. Any other is unknown."""
    page: str = ""
    """The column with the article that was being read."""

    @classmethod
    def of(cls, log: Impressions, columns: Sequence[str] | None = None) -> Self:
        """With the most frequent values of `columns`, or else of those whose names speak of a place or a device."""
        if columns is None:
            usual = (name for pattern in _USUAL for name in log.attributes if pattern.fullmatch(name))
            columns = [name for name in usual if not pa.types.is_nested(log.attributes[name].type)][:MOST_CONTEXT]
        if len(columns) > MOST_CONTEXT:
            raise KerasrecError(f"The signals read up to {MOST_CONTEXT} columns of context, not {len(columns)}.")
        values = {}
        for name in columns:
            log.attributes.require(name, "events")
            counts = pc.value_counts(_texts(log, name))
            frequent = counts.field("values").take(np.argsort(-counts.field("counts").to_numpy(), kind="stable"))
            values[name] = list(filter(None, frequent[:MOST_VALUES].to_pylist()))
        return cls(values, next(filter(_PAGE.fullmatch, log.attributes), ""))

    @property
    def columns(self) -> list[str]:
        return [*self.values, *filter(None, [self.page])]

    def names(self, log: Impressions) -> Iterator[tuple[list[str], np.ndarray]]:
        """For each column, its distinct values as names of sources or `""`, and each impression's place among them."""
        for column, known in self.values.items():
            encoded = _texts(log, column).dictionary_encode()
            names = [f"{column}={value}" if value in known else "" for value in encoded.dictionary.to_pylist()]
            yield names, encoded.indices.to_numpy()

    def pages(self, log: Impressions) -> np.ndarray:
        """The id of the article that each impression's reader was on, or `""`."""
        return _texts(log, self.page).to_numpy(zero_copy_only=False)


def _texts(log: Impressions, column: str) -> pa.Array:
    values = log.attributes[column] if column in log.attributes else pa.nulls(len(log))
    try:
        return values.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise KerasrecError(f"The context {column!r} must have one value for each event, such as a name.") from None
