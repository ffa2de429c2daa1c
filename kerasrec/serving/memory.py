"""What one replica holds. It is a cache of the log, and can be built again from a snapshot and the entries after it."""

import logging
import threading
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from kerasrec.serving.answers import Checksums
from kerasrec.serving.histories import Histories
from kerasrec.serving.variant import Variant, erased, packed
from kerasrec.store.entries import DRIFT, SECOND, Entry, Kind, now
from kerasrec.store.store import IS_EVENT, Store
from kerasrec.store.tables import log

if TYPE_CHECKING:
    from kerasrec.serving.recommender import Recommender

_HISTORIES = "histories"


class Memory:
    """Only the log changes it, so replicas that have read equally far give the same answers.

    Args:
        store: The log.
        models: Each model's recommender, with the files' articles alone, and its version.

    Attributes:
        number: That of the last entry that was taken in.
        saved: That of the last snapshot.
        last_event: The time of the latest event.
    """

    def __init__(self, store: Store, models: Sequence[tuple[Recommender, str | None]]) -> None:
        self._store, self._lock, self._clock = store, threading.RLock(), _clock_setting()
        # Read before the snapshots are: an erasure deletes them, so none that is found holds a reader erased by now.
        self.number, self.last_event = store.last_number(), store.last_event_time()
        self.histories, self.saved, self._rewound = Histories(), 0, False
        if saved := store.snapshot(_HISTORIES):
            try:
                self.histories, self.saved = Histories.from_bytes(saved.data), saved.number
            except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
                logging.getLogger("kerasrec").warning(f"The snapshot {_HISTORIES!r} is passed over: {error}")
        self._restored = self.saved
        for events in store.entries(IS_EVENT, log.c.clicks > 0, after=self.saved, until=self.number):
            self.histories.add(events)
        self.variants = [Variant(*model, store, self.histories, self.number) for model in models]
        self.checksums = Checksums(self.variants[0].recommender.articles.ids)

    @property
    def is_stale(self) -> bool:
        """Whether it must be built again: the machine's clock has jumped, or the log was restored from a backup."""
        return self._rewound or abs(_clock_setting() - self._clock) > DRIFT

    def follow(self, written: Sequence[Entry] = ()) -> None:
        """Takes in the log's new entries. Those just `written` need not be read back, unless others came between."""
        with self._lock:
            if written and [entry.number - self.number for entry in written] == list(range(1, len(written) + 1)):
                for entries in _runs([written]):
                    self._apply(entries)
                return
            until = self._store.last_number()
            self._rewound |= until < self.number
            if until > self.number:
                for entries in _runs(self._store.entries(after=self.number, until=until)):
                    self._apply(entries)
                self.number = until

    def replace(self, place: int, recommender: Recommender, version: str | None) -> None:
        """Puts another model in a variant's place. The old one answers until the new one has caught up."""
        variant = Variant(recommender, version, self._store, self.histories, reached := self.number)
        with self._lock:
            for entries in _runs(self._store.entries(after=reached, until=self.number)):
                variant.apply(entries)
            self.variants[place] = variant
            self.saved = 0

    def expire(self, cutoff: int) -> bool:
        with self._lock:
            return self.histories.expire(cutoff)

    def save(self) -> None:
        """Writes snapshots. Requests go on meanwhile, and wait only for the copies."""
        with self._lock:
            self.follow()
            if self.is_stale:
                return
            number, moment, histories = self.number, now(), self.histories.copy()
            recommenders = {variant.snapshot: variant.current() for variant in self.variants}
            signals = {name: recommender.signals for name, recommender in recommenders.items()}
        parts = {_HISTORIES: histories.to_bytes()} | {name: packed(state) for name, state in signals.items()}
        if self._store.save_snapshots(parts, number, moment):
            self.saved = number

    def _apply(self, entries: list[Entry]) -> None:
        self.number = entries[-1].number  # first, so that a fault below cannot have them counted twice
        match entries[0].kind:
            case Kind.EVENT:
                self.histories.add(entry for entry in entries if entry.number > self._restored)
                self.last_event = max(self.last_event or 0, *(entry.time for entry in entries))
            case Kind.ARTICLE:
                self.checksums.add(str(entry.key) for entry in entries)
            case Kind.ERASURE:
                for reader in erased(self._store, entries, self.histories.readers()):
                    self.histories.forget(reader)
                self.saved = 0
        for variant in self.variants:
            variant.apply(entries)


def _runs(chunks: Iterable[Sequence[Entry]]) -> Iterator[list[Entry]]:
    """Entries in runs of one kind."""
    for entries in chunks:
        yield from (list(run) for _, run in groupby(entries, lambda entry: entry.kind))


def _clock_setting() -> int:
    return now() - int(time.monotonic() * SECOND)
