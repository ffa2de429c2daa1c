"""Finds articles by the words of their titles and categories."""

import sqlite3
import threading
import unicodedata
import weakref
from collections.abc import Callable, Generator
from contextlib import closing
from functools import cache
from itertools import batched

import numpy as np

from kerasrec.data.log import Articles

_PLAIN = {"ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "\u2019": "'", "\0": " "}
_TRIGRAM = 3
_MOST_WORDS = 32
_PART = 256  # rows whose visibility is checked at once


class Search:
    """A trigram index in SQLite, made when it is first used. It finds parts of words, and so needs no spaces."""

    def __init__(self) -> None:
        self._lock, self._size = threading.Lock(), 0
        self._changed: list[int] = []
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._db.close)

    def note(self, rows: np.ndarray) -> None:
        """Has rows whose text changed read again. New rows are noticed anyway."""
        self._changed.extend(rows[rows < self._size].tolist())

    def rows(
        self, text: str, articles: Callable[[], Articles], shown: Callable[[np.ndarray], np.ndarray], count: int
    ) -> list[int]:
        """Up to `count` rows that hold every word and are `shown`, the latest additions first."""
        found: list[int] = []
        with self._lock, closing(self._matches(_folded(text).split()[:_MOST_WORDS], articles)) as matches:
            for part in batched(matches, _PART, strict=False):
                rows = np.array(part)
                found += rows[shown(rows)].tolist()
                if len(found) >= count:
                    break
        return found[:count]

    def _matches(self, words: list[str], articles: Callable[[], Articles]) -> Generator[int]:
        if not words:
            yield from reversed(range(len(articles())))
            return
        self._update(articles)
        tests, values = ["instr(words, ?)"] * len(words), list(words)
        if phrases := ['"' + word.replace('"', '""') + '"' for word in words if len(word) >= _TRIGRAM]:
            tests.append("texts MATCH ?")
            values.append(" ".join(phrases))
        query = f"SELECT rowid FROM texts WHERE {' AND '.join(tests)} ORDER BY rowid DESC"
        with closing(self._db.execute(query, values)) as cursor:
            yield from (row for (row,) in cursor)

    def _update(self, articles: Callable[[], Articles]) -> None:
        # In this order, a correction that arrives meanwhile is either read now or noted for the next search.
        before, self._size = self._size, len(articles())
        rows = [*(self._changed.pop() for _ in range(len(self._changed))), *range(before, self._size)]
        latest = articles()
        texts = ((row, _folded(f"{latest.titles[row]} {latest.categories[row]}")) for row in rows)
        with self._db:
            self._db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(words, tokenize='trigram')")
            self._db.executemany("INSERT OR REPLACE INTO texts (rowid, words) VALUES (?, ?)", texts)


def _folded(text: str) -> str:
    """Text without case and accents."""
    text = unicodedata.normalize("NFKD", text.encode(errors="replace").decode()).casefold()
    return text.translate(_plain_letters())


@cache
def _plain_letters() -> dict[int, str | None]:
    """The marks of Latin, Greek, Cyrillic, Hebrew and Arabic go. Those of Indic scripts and kana make other words."""
    marks = (code for code in range(0x300, 0x700) if unicodedata.combining(chr(code)))
    return dict.fromkeys(marks) | str.maketrans(_PLAIN)
