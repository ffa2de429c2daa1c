"""A replica: it writes to the store, follows it, and looks after itself."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from kerasrec.data.log import Articles
from kerasrec.errors import KerasrecError
from kerasrec.reading import caching
from kerasrec.serving.catalogue import file_catalogue
from kerasrec.serving.experiments import Split
from kerasrec.serving.memory import Memory
from kerasrec.serving.variant import model_file, version_of
from kerasrec.store.database import StoreError
from kerasrec.store.entries import DAY, SECOND, Entry, Kind, now
from kerasrec.store.store import Store

if TYPE_CHECKING:
    from kerasrec.serving.recommender import Recommender

type Open = Callable[[Any, Articles], Recommender]

SNAPSHOT_AFTER = 10_000
"""Entries, which a start after a crash then has to replay."""
_SNAPSHOT_SHARE = 0.05  # of the time, at most
_log = logging.getLogger("kerasrec")


class _Checked(Exception):
    """Leaves `Recommender.adding` once it has accepted the articles, since only the log may add them."""


class Service:
    """A write is checked, then stored, then applied in the log's order. So the store holds nothing that could stop the
    next start, and the memory nothing that a crash would lose or another replica lacks.

    Its threads run inside a `with` block.

    Args:
        store: The log.
        split: The models, each a file, a preset or `most_read`, and their shares of the readers.
        articles: What the catalogue's files hold.
        open_model: Makes a recommender of a model and articles.
        modified: When the catalogue's files were written.
        keep_days: How long events are kept. The default is for ever.

    Attributes:
        problems: The latest failure of each background job, until it succeeds.
    """

    def __init__(
        self,
        store: Store,
        split: Split,
        articles: Articles,
        open_model: Open,
        modified: int = 0,
        keep_days: float | None = None,
    ) -> None:
        self.store, self.split, self._open, self._keep_days = store, split, open_model, keep_days
        self.problems: dict[str, str] = {}
        self._started, self._next_snapshot = now() - int(time.monotonic() * SECOND), 0.0
        self._stopping, self._threads = threading.Event(), list[threading.Thread]()
        self._articles = file_catalogue(store, articles, modified)
        self._loaded = [_stamp(source) for source in split.models]
        self._seen = list(self._loaded)
        if keep_days:
            store.expire(self._cutoff(keep_days))
        self.memory = Memory(store, [self._opened(source) for source in split.models])
        self.expire()

    def __enter__(self) -> Self:
        jobs = {"follow": (0.2, self.follow), "reload": (1, self.reload), "snapshot": (1, self.snapshot)}
        jobs |= {"write": (5, self.store.probe), "expire": (3600, self.expire)}
        for name, (seconds, job) in jobs.items():
            self._threads.append(threading.Thread(target=self._repeat, args=(name, seconds, job), daemon=True))
            self._threads[-1].start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        if self.memory.number > self.memory.saved:
            self._attempt("snapshot", self.memory.save)

    @property
    def recommenders(self) -> list[Recommender]:
        return [variant.recommender for variant in self.memory.variants]

    def scorer(self, place: int) -> Recommender:
        """One of `recommenders`, with every acknowledged event counted."""
        return self.memory.variants[place].current()

    @property
    def names(self) -> list[str]:
        """What answers call each model: its own name or, where two have one name, what `--model` gave."""
        names = [variant.recommender.name for variant in self.memory.variants]
        return [name if names.count(name) == 1 else given for name, given in zip(names, self.split.models, strict=True)]

    @property
    def last_event_age(self) -> float | None:
        """In seconds."""
        return None if self.memory.last_event is None else max(now() - self.memory.last_event, 0) / SECOND

    def write(self, entries: Sequence[Entry]) -> None:
        """When this returns, the entries are on the disk, and this replica's answers reflect them."""
        self.store.append(entries)
        with suppress(StoreError):  # they are safe, and the next attempt to follow finds them
            self.memory.follow(entries)

    def add_articles(self, rows: Sequence[Mapping[str, Any]]) -> int:
        """Returns the number of distinct articles. A new one with no time of publication is dated now."""
        self.follow()  # a correction may be for an article that another replica has only just had
        has, distinct = self.recommenders[0].has, {str(row["id"]): row for row in rows}
        for recommender in self.recommenders:
            for name, row in distinct.items() if "title" in recommender.columns else ():
                if not row.get("title", has(name)):
                    raise KerasrecError(f"{recommender.name} reads titles, and article {name!r} has none.")
            with suppress(_Checked), recommender.adding(rows):
                raise _Checked
        entries = []
        for name, row in distinct.items():
            fields = {field: value for field, value in row.items() if field != "id"}
            entries.append(Entry(Kind.ARTICLE, name, fields if has(name) else {"published": None} | fields))
        self.write(entries)
        return len(entries)

    def take_down(self, article: str) -> None:
        self.write([Entry(Kind.TAKEDOWN, article)])

    def forget(self, reader: str) -> int:
        """Returns the number of events that were erased."""
        try:
            return self.store.forget(reader)
        finally:
            caching.forget(reader)
            self.follow()

    def follow(self) -> None:
        self.memory.follow()
        for variant in self.memory.variants:
            variant.current()

    def reload(self) -> None:
        """Takes up a model's file that was replaced, and builds the memory again if it is stale."""
        if self.memory.is_stale:
            _log.warning("The machine's clock was set or the store was restored, so the events are counted again.")
            models = [(x.recommender.model or x.recommender.name, x.version) for x in self.memory.variants]
            self.memory = Memory(self.store, [(self._open(model, self._articles), x) for model, x in models])
        for place, source in enumerate(self.split.models):
            stamp, previous = _stamp(source), self._seen[place]
            self._seen[place] = stamp
            if stamp and stamp == previous != self._loaded[place]:  # one that is still changing is being written
                self._attempt(f"reload {source}", lambda place=place: self._replace(place))  # type: ignore[misc]

    def snapshot(self) -> None:
        """Writes one when a start would otherwise have much to replay."""
        if self.memory.number - self.memory.saved >= SNAPSHOT_AFTER and time.monotonic() >= self._next_snapshot:
            start = time.monotonic()
            try:
                self.memory.save()
            finally:
                self._next_snapshot = start + (time.monotonic() - start) / _SNAPSHOT_SHARE

    def expire(self) -> None:
        if self._keep_days:
            self.store.expire(cutoff := self._cutoff(self._keep_days))
            if self.memory.expire(cutoff):
                self.memory.save()  # the last snapshot still holds those clicks

    def _cutoff(self, days: float) -> int:
        """A clock that jumps ahead must not have the whole log deleted, so only its setting at the start counts."""
        return min(now(), self._started + int(time.monotonic() * SECOND)) - int(days * DAY)

    def _opened(self, source: str) -> tuple[Recommender, str | None]:
        version = version_of(source)
        return self._open(source, self._articles), version

    def _replace(self, place: int) -> None:
        source, previous = self.split.models[place], self._loaded[place]
        self._loaded[place] = self._seen[place]  # a bad file is tried once
        try:
            self.memory.replace(place, *self._opened(source))
        except StoreError:
            self._loaded[place] = previous
            raise
        _log.info(f"Now serving the new {source}")

    def _repeat(self, name: str, seconds: float, job: Callable[[], None]) -> None:
        while not self._stopping.wait(seconds):
            self._attempt(name, job)

    def _attempt(self, name: str, job: Callable[[], None]) -> None:
        """A job that fails must not end the server, nor fill its log with one message."""
        try:
            job()
            self.problems.pop(name, None)
        except Exception as error:
            if self.problems.get(name) != str(error):
                _log.error(f"Cannot {name}: {error}", exc_info=not isinstance(error, KerasrecError))
            self.problems[name] = str(error)


def _stamp(source: str) -> tuple[int, ...] | None:
    with suppress(OSError):
        if path := model_file(source):
            stat = path.stat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns
    return None
