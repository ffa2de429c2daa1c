"""The tables that turn words and outside ids into a model's row numbers."""

import json
import logging
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.text.tokenizer import Tokenizer, load_tokenizer

COLUMNS = {"title": "titles", "abstract": "abstracts", "category": "categories", "subcategory": "subcategories"}
"""The column of `Articles` behind each input."""


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Articles in a model's own ids."""

    size: int
    texts: dict[str, Ragged] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    vectors: np.ndarray | None = None
    """The news vectors, once the articles have been encoded."""


@dataclass(eq=False)
class Lexicon:
    """A model's tokenizer and id tables. Row 0 of every table is for what training never saw."""

    tokenizer: Tokenizer | None = None
    lengths: dict[str, int] = field(default_factory=dict)
    """The most tokens read from each text that the model uses."""
    tables: dict[str, pd.Index] = field(default_factory=dict)
    """The known values of `category`, `subcategory` and `user`, for rows 1 and up."""
    _catalogues: weakref.WeakKeyDictionary = field(default_factory=weakref.WeakKeyDictionary, init=False, repr=False)

    def learn(self, table: str, values: np.ndarray) -> int:
        """Makes a table of the non-empty `values`, and returns its number of rows."""
        self.tables[table] = pd.Index(sorted(set(values) - {""}), dtype=object)
        return len(self.tables[table]) + 1

    def rows(self, table: str, values: np.ndarray) -> np.ndarray:
        known = self.tables.get(table, pd.Index([], dtype=object))
        return (known.get_indexer(pd.Index(values, dtype=object)) + 1).astype(np.int32)

    def users(self, impressions: Impressions) -> np.ndarray:
        """Each impression's row in the user table."""
        return np.append(self.rows("user", impressions.user_ids), np.int32(0))[impressions.users]

    def catalogue(self, articles: Articles) -> Catalogue:
        """The articles' tokens and category rows, kept for as long as `articles` lives."""
        if articles not in self._catalogues:
            texts = {
                name: self.tokenizer.encode(getattr(articles, COLUMNS[name]), length)
                for name, length in self.lengths.items()
                if self.tokenizer
            }
            labels = {
                name: self.rows(name, getattr(articles, COLUMNS[name])) for name in COLUMNS if name in self.tables
            }
            if "title" in texts and len(words := texts["title"].values) >= 200 and np.mean(words == 0) > 0.5:
                logging.getLogger("kerasrec").warning(
                    f"The model does not know {np.mean(words == 0):.0%} of the words in these titles, so it can hardly "
                    "read them. Was it trained on another language?"
                )
            self._catalogues[articles] = Catalogue(len(articles), texts, labels)
        return self._catalogues[articles]

    def save(self, folder: Path) -> None:
        tables = {name: table.tolist() for name, table in self.tables.items()}
        (folder / "lexicon.json").write_text(json.dumps({"lengths": self.lengths, "tables": tables}), encoding="utf-8")
        if self.tokenizer:
            self.tokenizer.save(folder)

    @classmethod
    def load(cls, folder: Path) -> Self:
        saved = json.loads((folder / "lexicon.json").read_text(encoding="utf-8"))
        tables = {name: pd.Index(values, dtype=object) for name, values in saved["tables"].items()}
        return cls(load_tokenizer(folder), saved["lengths"], tables)
