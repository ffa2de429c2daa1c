"""A catalogue that grows while it is being served."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kerasrec.data.log import FIELDS, UNKNOWN, Articles
from kerasrec.features.encoded import Catalogue
from kerasrec.serving.timeline import Timeline

_FIELDS = list(FIELDS.values())


class ArticleIndex:
    """Articles with their news vectors, in arrays with room to spare, so that an addition seldom copies the rest.

    Attributes:
        articles: Every article. A row keeps its number for good.
        catalogue: The same rows as the user encoder and the scorer see them.
        vectors: The news vectors.
        sections: A number per category, which unlike the model's also tells new categories apart. -1 is none.
    """

    def __init__(self, articles: Articles, encoded: Catalogue) -> None:
        self._rows: dict[str, int] = {}
        self._sections = {"": -1}
        self._columns: dict[tuple[str, str], np.ndarray] = {}
        self._timeline = Timeline()
        self.put(articles, encoded)

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self, ids: Iterable[str]) -> np.ndarray:
        """Each id's row, or `UNKNOWN`."""
        return np.array([self._rows.get(name, UNKNOWN) for name in ids], np.int32)

    def known(self, ids: Iterable[str]) -> np.ndarray:
        """The rows of the ids that have one."""
        rows = self.rows(ids)
        return rows[rows != UNKNOWN]

    def put(self, articles: Articles, encoded: Catalogue) -> np.ndarray:
        """Adds articles, in place of any with the same ids. Returns their rows."""
        sections = [self._sections.setdefault(name, len(self._sections)) for name in articles.categories]
        own: dict[str, Any] = {name: getattr(articles, name) for name in _FIELDS} | {
            "sections": np.array(sections, np.int32)
        }
        own["lengths"] = np.maximum(np.linalg.norm(encoded.vectors, axis=1), 1e-12)
        new = {("own", name): x for name, x in own.items()} | {("model", name): x for name, x in encoded.arrays.items()}
        rows = np.array([self._rows.setdefault(name, len(self._rows)) for name in articles.ids], np.int32)
        for name, values in new.items():
            column = self._columns.get(name, values[:0])
            if len(column) < len(self) or name not in self._columns:
                spare = np.empty((len(self) + len(self) // 4 - len(column), *values.shape[1:]), values.dtype)
                column = self._columns[name] = np.concatenate([column, spare])
            column[rows] = values
        own, arrays = (
            {name: column[: len(self)] for (owner, name), column in self._columns.items() if owner == wanted}
            for wanted in ("own", "model")
        )
        self.vectors, self.sections, self._lengths = arrays["news"], own["sections"], own["lengths"]
        self.articles = Articles(*(own[name] for name in _FIELDS))  # type: ignore[arg-type]
        self.catalogue = Catalogue(len(self), arrays)
        self._timeline.put(rows, articles.published)
        return rows

    def newest(self, count: int, now: np.datetime64) -> np.ndarray:
        """Up to `count` rows, the latest publication first, and none later than `now`."""
        return self._timeline.newest(count, now)

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """The vectors of `rows` at unit length."""
        return self.vectors[rows] / self._lengths[rows, None]

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        """Each article's highest cosine with any of the articles in `rows`."""
        return (self.directions(rows) @ self.vectors.T).max(axis=0, initial=-1) / self._lengths

    def likeness(self, rows: np.ndarray) -> np.ndarray:
        """Each article's mean cosine with the articles in `rows`."""
        return self.vectors @ self.directions(rows).mean(axis=0) / self._lengths
