"""The kinds of feature. Each fits itself on the training log, encodes its columns, grows and is saved."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.features import columns
from kerasrec.text.tokenizer import JsonTokenizer, Tokenizer, words_of

Table = Callable[[str], pa.Array]
"""Gives a column by its name."""
Encoded = dict[str, np.ndarray | Ragged]


@dataclass(frozen=True)
class Feature:
    name: str
    """That of the model's input."""
    column: str

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def rows(self) -> int | None:
        """For a feature that gives ids, the rows of a table that they index. Row 0 is for what training never saw."""
        return None

    def fitted(self, table: Table, options: Any) -> Self:
        """The feature once it has seen a training log, or one more."""
        return self

    def encode(self, table: Table) -> Encoded:
        raise NotImplementedError


@dataclass(frozen=True)
class Text(Feature):
    """Token ids, for one or more texts that share a vocabulary."""

    lengths: dict[str, int]
    tokenizer: Tokenizer | None = None
    pretrained: bool = False

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self.lengths)

    columns = inputs

    @property
    def words(self) -> list[str]:
        """The vocabulary that was learned from the log, if one was."""
        return self.tokenizer.words if isinstance(self.tokenizer, JsonTokenizer) and not self.pretrained else []

    @property
    def rows(self) -> int | None:
        return len(self.words) or None

    def fitted(self, table: Table, options: Any) -> Self:
        if self.pretrained or (self.tokenizer and options.freeze_news):  # a frozen encoder would never learn a word
            return self
        texts = (text for name in self.lengths for text in columns.texts(table(name)) if text)
        learned, known = JsonTokenizer.from_texts(texts, options.vocabulary_size), self.tokenizer
        return replace(self, tokenizer=known.with_words(learned.words) if isinstance(known, JsonTokenizer) else learned)

    def encode(self, table: Table) -> Encoded:
        assert self.tokenizer
        tokens = {name: self.tokenizer.encode(columns.texts(table(name)), most) for name, most in self.lengths.items()}
        if len(words := tokens[self.name].values) >= 200 and np.mean(words == 0) > 0.5:
            logging.getLogger("kerasrec").warning(
                f"The model does not know {np.mean(words == 0):.0%} of the words in the column {self.name}, so it can "
                "hardly read them. Was it trained on another language?"
            )
        return {**tokens}


@dataclass(frozen=True)
class Category(Feature):
    """An id: an article's section, a request's device, the reader."""

    known: list[str | None] = field(default_factory=list)
    """The values of rows 1 and up. Rows never move, so `None` stands in the place of a forgotten one."""

    @property
    def rows(self) -> int:
        return len(self.known) + 1

    @cached_property
    def _rows(self) -> dict[str | None, int]:
        return {value: row for row, value in enumerate(self.known, 1)}

    def row(self, value: str) -> int:
        return self._rows.get(value, 0)

    def without(self, value: str) -> Self:
        return replace(self, known=[None if name == value else name for name in self.known])

    def fitted(self, table: Table, options: Any) -> Self:
        values, places = columns.distinct(self._values(table)[0])
        return replace(self, known=[*self.known, *sorted({values[i] for i in np.unique(places)} - {"", *self.known})])

    def encode(self, table: Table) -> Encoded:
        column, lists = self._values(table)
        values, places = columns.distinct(column)
        rows = np.array([self.row(value) for value in values], np.int32)[places]
        return {self.name: rows if lists is None else replace(lists, values=rows)}

    def _values(self, table: Table) -> tuple[pa.Array, Ragged | None]:
        return table(self.column), None


@dataclass(frozen=True)
class IdList(Category):
    """Up to `length` ids, such as an article's entities or tags."""

    length: int = 10

    def _values(self, table: Table) -> tuple[pa.Array, Ragged]:
        items, lists = columns.lists(table(self.column), ",;|")
        return items.field("id") if pa.types.is_struct(items.type) else items, lists.first(self.length)


@dataclass(frozen=True)
class Mentions(Category):
    """For each word of a text, the id of the listed item that it helps to name, or 0. The longest name wins.

    An item is a name, or has an `id` and its name as `text`.
    """

    text: str = "title"
    length: int = 32

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, self.text

    def _values(self, table: Table) -> tuple[pa.Array, Ragged]:
        items, lists = columns.lists(table(self.column), ",;|")
        parts = (items.field("id"), items.field("text")) if pa.types.is_struct(items.type) else (items, items)
        ids, names = map(columns.texts, parts)
        rows = []
        for row, words in enumerate(map(words_of, columns.texts(table(self.text)))):
            found = [""] * len(words)
            for name, item in sorted(((words_of(names[i]), ids[i]) for i in lists[row]), key=lambda x: len(x[0])):
                for start in range(min(len(words), self.length)):
                    if words[start : start + len(name)] == name:
                        found[start : start + len(name)] = [item] * len(name)
            rows.append(found[: self.length])
        values = pa.array([item for found in rows for item in found], pa.large_string())
        return values, Ragged.from_lengths(np.arange(len(values)), np.array([len(found) for found in rows], np.int64))


@dataclass(frozen=True)
class Number(Feature):
    """A number with mean 0 and variance 1 on the first training log, as a vector of width 1. A missing one is 0."""

    mean: float | None = None
    deviation: float = 1.0

    def fitted(self, table: Table, options: Any) -> Self:
        values = columns.numbers(table(self.column))
        if self.mean is not None or not len(values := values[np.isfinite(values)]):
            return self
        return replace(self, mean=float(values.mean()), deviation=float(values.std()) or 1.0)

    def encode(self, table: Table) -> Encoded:
        values = (columns.numbers(table(self.column)) - (self.mean or 0)) / self.deviation
        return {self.name: np.where(np.isfinite(values), values, 0).clip(-1e6, 1e6).astype(np.float32)[:, None]}


@dataclass(frozen=True)
class Vector(Feature):
    """A vector as it stands in the table. A missing one is zeros."""

    width: int = 0

    def fitted(self, table: Table, options: Any) -> Self:
        width = self.width or int(columns.lists(table(self.column), r",;\s")[1].lengths.max(initial=0))
        if not width:
            raise KerasrecError(f"The column {self.column!r} holds no vector.")
        return replace(self, width=width)

    def encode(self, table: Table) -> Encoded:
        items, lists = columns.lists(table(self.column), r",;\s")
        values, lengths = columns.numbers(items), lists.lengths
        if len(odd := lengths[(lengths != 0) & (lengths != self.width)]):
            raise KerasrecError(f"The column {self.column!r} must hold vectors of {self.width} numbers, not {odd[0]}.")
        if not (np.abs(values) < np.finfo(np.float32).max).all():
            raise KerasrecError(f"The column {self.column!r} holds a number that is not finite.")
        vectors = np.zeros((len(lists), self.width), np.float32)
        vectors[lengths > 0] = values.reshape(-1, self.width)
        return {self.name: vectors}


KINDS: dict[str, type[Feature]] = {kind.__name__: kind for kind in (Text, Category, IdList, Mentions, Number, Vector)}
