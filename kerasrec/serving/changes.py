"""Articles as they are posted: new ones, and corrections that name only what changes."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kerasrec.data.attributes import Attributes
from kerasrec.data.log import FIELDS, UNKNOWN, Articles
from kerasrec.errors import KerasrecError
from kerasrec.reading.formats import from_series
from kerasrec.reading.schemas import ARTICLES, EXPIRES
from kerasrec.serving.logs import ArticlesLike, as_articles
from kerasrec.serving.messages import as_id, as_time

if TYPE_CHECKING:
    from kerasrec.serving.index import ArticleIndex


@dataclass(frozen=True)
class Changes:
    """Some articles, each with every field that it is to have."""

    articles: Articles
    """With the further columns that the model reads."""
    expires: np.ndarray
    attributes: dict[str, np.ndarray]
    """What answers carry and filters read, as objects. A list is a tuple, and no value is `None`."""
    features: dict[str, pa.Array]
    """The further columns that the model reads, kept for a correction that leaves them out."""


def as_changes(
    source: ArticlesLike, read: Collection[str], offered: Collection[str] | None, index: ArticleIndex | None = None
) -> Changes:
    """Reads articles. A key that a dict lacks, or a table's empty cell, keeps what `index` has for that article.

    Args:
        source: The articles.
        read: The further columns that the model reads. Without an index, `source` must have them.
        offered: The further columns that are attributes, or `None` for all that can be.
        index: The articles that are known.
    """
    posted: dict[str, dict[str, Any]] = {}
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        source = [_with_usual_names(row, {*read, *(index.attributes if index else ())}) for row in source]
        for row in source:
            posted.setdefault(as_id(row["article_id"], "articles").strip(), {}).update(row)
        source = [dict.fromkeys(FIELDS, "") | row for row in source]
    articles = as_articles(source, read if index else ())
    # Taken from the dicts themselves, since a table has one type for a column, and hides one such as `read_time`.
    dicts = [posted[name] for name in articles.ids] if posted else []
    further = dict.fromkeys(name for row in dicts for name in row if name not in FIELDS) or articles.attributes
    attributes = {}
    for name in further:
        if name != EXPIRES and (offered is None or name in offered):
            values = [row.get(name) for row in dicts] if dicts else _listed(articles.attributes[name])
            if not all(map(_is_for_models, values)):
                attributes[name] = np.fromiter((_as_attribute(value, name) for value in values), object, len(values))
    ends = articles.attributes[EXPIRES].to_pylist() if articles.has(EXPIRES) else None
    expires = np.array([end and as_time(end) for end in ends] if ends else [None] * len(articles), "datetime64[us]")
    changes = Changes(articles, expires, attributes, {name: articles.column(name) for name in read})
    return _completed(changes, dicts, index) if index else changes


def _completed(changes: Changes, dicts: Sequence[Mapping[str, Any]], index: ArticleIndex) -> Changes:
    rows = index.rows(changes.articles.ids)
    if (rows == UNKNOWN).all():
        return changes

    def left_out(name: str, values: np.ndarray) -> np.ndarray:
        empty = pd.isna(values) | (values == "") if values.dtype == object else pd.isna(values)
        return empty & (rows != UNKNOWN) & ([name not in row for row in dicts] or True)

    def merged(name: str, new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.where(left_out(name, new), old[rows], new)

    features = dict(changes.features)
    for name, column in features.items():
        if len(places := np.flatnonzero(left_out(name, np.where(column.is_null(), np.nan, 0)))):
            values = column.to_pylist()
            for place in places:
                values[place] = index.feature(name, rows[place])
            features[name] = from_series(pd.Series(values, dtype=object))
    fields = {
        own: merged(name, getattr(changes.articles, own), getattr(index.articles, own)) for name, own in FIELDS.items()
    }
    attributes = changes.attributes | {
        name: merged(name, changes.attributes.get(name, np.empty(len(rows), object)), old)
        for name, old in index.attributes.items()
    }
    expires = merged(EXPIRES, changes.expires, index.expires)
    return Changes(Articles(**fields, attributes=Attributes.of(features)), expires, attributes, features)


def _with_usual_names(row: Mapping[str, Any], further: Collection[str]) -> dict[str, Any]:
    """A dict whose `headline` is its `title`, and so on, unless that is the name of a `further` column."""
    keys = [key for key in map(str, row) if key == "id" or key not in further]
    usual = {keys[place]: name for name, place in ARTICLES.resolve(keys, "", "An article").items()}
    return {usual.get(str(key), str(key)): value for key, value in row.items()}


def _listed(column: pa.Array) -> list[Any]:
    """A column's values, or none if its first shows that they are not for answers. Vectors would take long."""
    first = column.drop_null()[:1].to_pylist() if column.null_count else column[:1].to_pylist()
    return [] if any(map(_is_for_models, first)) else column.to_pylist()


def _is_for_models(value: Any) -> bool:
    """Whether a value is a vector, bytes or a nested record, such as MIND's entities."""
    if isinstance(value, list | tuple | np.ndarray):
        return any(isinstance(part, float | np.floating | list | tuple | np.ndarray | Mapping) for part in value)
    return isinstance(value, Mapping | bytes)


def _as_attribute(value: Any, name: str) -> Any:
    """A value that JSON can hold and a set can."""
    match value:
        case str():
            try:
                value.encode()
            except UnicodeError:
                raise KerasrecError(f"An article's {name!r} is not valid Unicode.") from None
            return value or None
        case None | bool() | int():
            return value
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case _ if _is_for_models(value):
            return None
        case list() | tuple() | np.ndarray():
            return tuple(_as_attribute(part, name) for part in value)
        case _ if pd.isna(value):
            return None
        case np.generic():
            return _as_attribute(value.item(), name)
    return value.isoformat() if isinstance(value, date) else str(value)
