"""A catalogue that grows while it is being served."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from kerasrec.data.log import FIELDS, UNKNOWN, Articles
from kerasrec.features.encoded import Catalogue
from kerasrec.serving.changes import Changes
from kerasrec.serving.timeline import Timeline

_FIELDS = list(FIELDS.values())


class ArticleIndex:
    """Articles with their news vectors, in arrays with room to spare, so that an addition seldom copies the rest.

    Attributes:
        articles: Every article, visible or not. A row keeps its number for good.
        catalogue: The same rows as the user encoder and the scorer see them.
        vectors: The news vectors.
        sections: A number per category, which unlike the model's also tells new categories apart. -1 is none.
        stories: A number per title. An article with no title has a number of its own.
        expires: When each article stops being visible, or `NaT`.
        attributes: The further columns that answers carry, as arrays of objects.
        removed_count: How many of the rows were taken down.
    """

    def __init__(self, articles: Articles, encoded: Catalogue) -> None:
        self._rows: dict[str, int] = {}
        self._sections, self._stories = {"": -1}, dict[str, int]()
        self._columns: dict[tuple[str, str], np.ndarray] = {}
        self._removed: set[str] = set()
        self._timeline, self.removed_count = Timeline(), 0
        self.put(articles, encoded)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def is_dated(self) -> bool:
        """Whether any article has a time of publication."""
        return len(self._timeline) > 0

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        """Each id's row, or `UNKNOWN`."""
        return np.array([self._rows.get(name, UNKNOWN) for name in ids], np.int32)

    def known(self, ids: Iterable[str]) -> np.ndarray:
        """The rows of the ids that have one."""
        rows = self.rows(ids)
        return rows[rows != UNKNOWN]

    def visible(self, rows: np.ndarray, now: np.datetime64) -> np.ndarray:
        """Whether each row may be in an answer at `now`: it is published, has not expired and was not taken down."""
        hidden = (self.articles.published[rows] > now) | (self.expires[rows] <= now) | self._down[rows]
        return ~hidden & (rows != UNKNOWN)

    def not_withheld(self, ids: Sequence[str], now: np.datetime64) -> tuple[str, ...]:
        """The ids that are visible, or of which nothing is known."""
        rows = self.rows(ids)
        passes = (self.visible(rows, now) | (rows == UNKNOWN)).tolist()
        return tuple(name for name, kept in zip(ids, passes, strict=True) if kept and name not in self._removed)

    def newest(self, count: int, now: np.datetime64) -> np.ndarray:
        """Up to `count` rows, the latest publication first, and none later than `now`."""
        return self._timeline.newest(count, now)

    def put(self, articles: Articles, encoded: Catalogue) -> np.ndarray:
        """Adds articles, in place of any with the same ids. Returns their rows. `describe` sets the other fields."""
        before = len(self)
        rows = np.array([self._rows.setdefault(name, len(self._rows)) for name in articles.ids], np.int32)
        own: dict[str, Any] = {name: getattr(articles, name) for name in _FIELDS}
        own["sections"] = np.array([self._sections.setdefault(x, len(self._sections)) for x in articles.categories])
        own["stories"] = np.array(list(map(self._story, articles.titles, rows.tolist(), strict=True)))
        own["lengths"] = np.maximum(np.linalg.norm(encoded.vectors, axis=1), 1e-12)
        own["down"] = np.array([name in self._removed for name in articles.ids])
        own["expires"], own["origins"] = np.full(len(rows), None, "datetime64[us]"), np.empty(len(rows), object)
        own["places"] = np.arange(len(rows), dtype=np.int32)
        self.removed_count += int(own["down"][rows >= before].sum())
        own, arrays = self._write("own", rows, own), self._write("model", rows, encoded.arrays)
        self.vectors, self.sections, self.stories = arrays["news"], own["sections"], own["stories"]
        self.expires, self._lengths, self._down = own["expires"], own["lengths"], own["down"]
        self._origins, self._places = own["origins"], own["places"]
        self.articles = Articles(*(own[name] for name in _FIELDS))  # type: ignore[arg-type]
        self.catalogue, self.attributes = Catalogue(len(self), arrays), self._write("attributes", rows, {})
        self._timeline.put(rows, articles.published)
        return rows

    def describe(self, rows: np.ndarray, changes: Changes) -> None:
        """Sets the expiry and the further fields of the rows that `put` gave for `changes.articles`."""
        self.expires[rows], self._origins[rows] = changes.expires, changes.features
        self.attributes = self._write("attributes", rows, changes.attributes)

    def remove(self, ids: Iterable[str]) -> None:
        """Takes articles down for good, and so also those that are added later."""
        fresh = set(ids) - self._removed
        self._removed |= fresh
        self._down[rows := self.known(fresh)] = True
        self.removed_count += len(rows)

    def feature(self, name: str, row: int) -> Any:
        """A row's value, as it was given, in a further column that the model reads."""
        return self._origins[row][name][self._places[row]].as_py()

    def attributes_of(self, row: int) -> dict[str, Any]:
        values = ((name, column[row]) for name, column in self.attributes.items())
        return {name: list(x) if isinstance(x, tuple) else x for name, x in values if x is not None}

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """The vectors of `rows` at unit length."""
        return self.vectors[rows] / self._lengths[rows, None]

    def cosines(self, row: int, rows: np.ndarray) -> np.ndarray:
        """Those of one article's vector with the vectors of `rows`."""
        vector, many = self.vectors[row], 4 * len(rows) > len(self)  # copying many vectors takes longer than using all
        products = (self.vectors @ vector)[rows] if many else self.vectors[rows] @ vector
        return products / (self._lengths[rows] * self._lengths[row])

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """Each article's highest cosine with any of the articles in `rows`."""
        return (self.directions(rows) @ self.vectors.T).max(axis=0, initial=-1) / self._lengths

    def likeness(self, rows: np.ndarray) -> np.ndarray:
        """Each article's mean cosine with the articles in `rows`."""
        return self.vectors @ self.directions(rows).mean(axis=0) / self._lengths

    def _story(self, title: str, row: int) -> int:
        words = " ".join(title.casefold().split())
        return self._stories.setdefault(words, len(self._stories)) if words else -1 - row

    def _write(self, group: str, rows: np.ndarray, new: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Sets `rows` in some of a group's columns, and returns all of them at the length of the index."""
        for name, values in new.items():
            self._columns.setdefault((group, name), values[:0])
        columns = {}
        for (owner, name), column in self._columns.items():
            if owner == group:
                if len(column) < len(self):
                    spare = np.empty((len(self) + len(self) // 4 - len(column), *column.shape[1:]), column.dtype)
                    column = self._columns[owner, name] = np.concatenate([column, spare])
                if name in new:
                    column[rows] = new[name]
                columns[name] = column[: len(self)]
        return columns
