"""The articles and events that a server has acknowledged, in one SQLite file. This needs no Keras."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from kerasrec.data.log import Articles
from kerasrec.errors import KerasrecError
from kerasrec.serving.logs import as_attributes
from kerasrec.serving.messages import Event, as_id, as_time

APPLICATION_ID = int.from_bytes(b"krec")
_PATIENCE = 10.0  # seconds to wait for another process's transaction
_VERSIONS = (
    (
        "CREATE TABLE articles "
        "(id TEXT PRIMARY KEY, title TEXT, abstract TEXT, category TEXT, subcategory TEXT, published TEXT)",
        "CREATE TABLE events "
        "(number INTEGER PRIMARY KEY, time TEXT, user TEXT, history TEXT, shown TEXT, clicked TEXT)",
        "CREATE INDEX events_by_time ON events (time)",
        f"PRAGMA application_id = {APPLICATION_ID}",
    ),
    (
        "ALTER TABLE articles ADD COLUMN attributes TEXT DEFAULT '{}'",
        "ALTER TABLE events ADD COLUMN context TEXT DEFAULT '{}'",
    ),
)
"""The statements that make each version of the format from the one before."""
FORMAT_VERSION = len(_VERSIONS)


class StoreError(KerasrecError):
    """The file cannot be read or written."""


class Store:
    """Each write is one transaction, and is on the disk when the call returns. Threads may share a store.

    Args:
        path: The file.
        create: Make the file if it is missing, readable by its owner alone.
    """

    def __init__(self, path: str | os.PathLike[str], create: bool = True) -> None:
        self.path, self._lock = Path(path).expanduser().absolute(), threading.Lock()
        if not (create or self.path.exists()):
            raise StoreError(f"There is no store at {self.path}.")
        with self._guarded():
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self.path.touch(0o600)
            self._db = sqlite3.connect(self.path, _PATIENCE, check_same_thread=False)
            try:
                self._prepare()
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        with self._guarded():
            self._db.close()

    def add_articles(self, articles: Articles) -> None:
        """Adds articles, in place of any with the same ids."""
        texts = articles.ids, articles.titles, articles.abstracts, articles.categories, articles.subcategories
        columns = {name: column.to_pylist() for name, column in articles.attributes.items()}
        further = [json.dumps({name: x[row] for name, x in columns.items()}) for row in range(len(articles))]
        rows = zip(*texts, np.datetime_as_string(articles.published).tolist(), further, strict=True)
        with self._guarded(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO articles VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def articles(self) -> Articles:
        with self._guarded():
            rows = self._db.execute("SELECT * FROM articles ORDER BY rowid").fetchall()
        ids, titles, abstracts, categories, subcategories, times, further = np.array(rows, object).reshape(-1, 7).T
        values = [json.loads(text) for text in further]
        attributes = as_attributes(values, dict.fromkeys(name for row in values for name in row))
        return Articles(ids, titles, abstracts, categories, subcategories, times.astype("datetime64[us]"), attributes)

    def add_events(self, events: Sequence[Event]) -> None:
        rows = [(str(e.time), e.user, *map(json.dumps, (e.history, e.shown, e.clicked, e.context))) for e in events]
        with self._guarded(), self._db:
            self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)

    def events(self, since: np.datetime64 | None = None, size: int = 10_000) -> Iterator[list[Event]]:
        """The events at or after `since`, oldest first, in lists of up to `size`."""
        query = "SELECT * FROM events WHERE time >= ? ORDER BY time, number"
        with self._guarded():
            cursor = self._db.execute(query, ["" if since is None else str(as_time(since))])
        while True:
            with self._guarded():
                rows = cursor.fetchmany(size)
            if not rows:
                return
            yield [
                Event(
                    json.loads(history), user, json.loads(shown), json.loads(clicked), time, context=json.loads(context)
                )
                for _, time, user, history, shown, clicked, context in rows
            ]

    def forget(self, user_id: str) -> int:
        """Erases a reader's events, and returns how many there were."""
        with self._guarded():
            with self._db:
                count = self._db.execute("DELETE FROM events WHERE user = ?", [as_id(user_id, "user")]).rowcount
            # Old copies of a row linger in pages that were split and in the log. Rewriting both is the only cure,
            # and it runs for a count of zero too, so that a second call finishes the work of an interrupted one.
            self._db.execute("VACUUM")
            busy, _, _ = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise StoreError(f"Another program is reading {self.path}, so old copies remain in its log. Try again.")
        return count

    def _prepare(self) -> None:
        if self._version() < FORMAT_VERSION:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                for statement in chain(*_VERSIONS[self._version() :]):  # another process may have come first
                    self._db.execute(statement)
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        for setting in "journal_mode = WAL", "synchronous = FULL", "secure_delete = ON":
            self._db.execute(f"PRAGMA {setting}")

    def _version(self) -> int:
        kind, version, tables = (
            self._db.execute(query).fetchone()[0]
            for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
        )
        if not (kind or tables):
            return 0
        if kind != APPLICATION_ID:
            raise StoreError(f"{self.path} is an SQLite file, but not a store of kerasrec.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has format version {version}, but this kerasrec reads up to {FORMAT_VERSION}. "
                "Upgrade kerasrec."
            )
        return version

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"Cannot use the store {self.path}: {error}.") from error


def forget_reader(path: str | os.PathLike[str], user_id: str) -> int:
    """Erases a reader's events from a store's files, and returns how many there were. A server may have it open."""
    with closing(Store(path, create=False)) as store:
        return store.forget(user_id)
