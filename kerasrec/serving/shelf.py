"""A catalogue that grows while it is being served."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kerasrec.batching.lexicon import Catalogue
from kerasrec.data.log import FIELDS, UNKNOWN, Articles
from kerasrec.errors import KerasrecError
from kerasrec.reading.loading import read_articles

ArticlesLike: TypeAlias = Articles | str | PathLike[str] | pd.DataFrame | Sequence[Mapping[str, Any]]
_FIELDS = list(FIELDS.values())


def as_articles(source: ArticlesLike) -> Articles:
    """A table of at least one article. Dicts are read as the rows of a file are, with the same names for the fields."""
    if isinstance(source, list | tuple):
        if not source or not all(isinstance(row, Mapping) for row in source):
            raise KerasrecError("A list of articles must hold one or more dicts, each with an id and a title.")
        source = pd.DataFrame(list(source), dtype=object)
    articles = source if isinstance(source, Articles) else read_articles(source)
    if not len(articles):
        raise KerasrecError("The table holds no articles.")
    return articles


class Shelf:
    """Articles with their news vectors, in arrays with room to spare, so that an addition seldom copies the rest.

    Attributes:
        articles: Every article. A row keeps its number for good.
        catalogue: The same rows as the model sees them, without their tokens.
        vectors: The news vectors.
        sections: A number per category, which unlike the model's also tells new categories apart. -1 is none.
    """

    def __init__(self, articles: Articles, encoded: Catalogue) -> None:
        self._rows: dict[str, int] = {}
        self._sections = {"": -1}
        self._columns: dict[str, np.ndarray] = {}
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
        assert encoded.vectors is not None
        sections = [self._sections.setdefault(name, len(self._sections)) for name in articles.categories]
        new = {name: getattr(articles, name) for name in _FIELDS} | encoded.labels
        new |= {"vectors": encoded.vectors, "sections": np.array(sections, np.int32)}
        new["lengths"] = np.maximum(np.linalg.norm(encoded.vectors, axis=1), 1e-12)
        rows = np.array([self._rows.setdefault(name, len(self._rows)) for name in articles.ids], np.int32)
        for name, values in new.items():
            column = self._columns.get(name, values[:0])
            if len(column) < len(self) or name not in self._columns:
                spare = np.empty((len(self) + len(self) // 4 - len(column), *values.shape[1:]), values.dtype)
                column = self._columns[name] = np.concatenate([column, spare])
            column[rows] = values
        used = {name: column[: len(self)] for name, column in self._columns.items()}
        self.vectors, self.sections, self._lengths = used["vectors"], used["sections"], used["lengths"]
        self.articles = Articles(**{name: used[name] for name in _FIELDS})
        self.catalogue = Catalogue(len(self), {}, {name: used[name] for name in encoded.labels}, self.vectors)
        return rows

    def directions(self, rows: np.ndarray) -> np.ndarray:
        """The vectors of `rows` at unit length."""
        return self.vectors[rows] / self._lengths[rows, None]

    def likeness(self, rows: np.ndarray) -> np.ndarray:
        """Each article's mean cosine with the articles in `rows`."""
        return self.vectors @ self.directions(rows).mean(axis=0) / self._lengths
