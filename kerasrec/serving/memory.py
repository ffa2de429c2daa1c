"""What one replica holds. It is a cache of the log, and can be built again from a snapshot and the entries after it."""

import logging
import threading
import time
import zipfile
from collections.abc import Iterator, Sequence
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
        self.histories, self.saved = Histories(), 0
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
    def clock_was_set(self) -> bool:
        """Whether the machine's clock has jumped since this was built. The signals are then wrong."""
        return abs(_clock_setting() - self._clock) > DRIFT

    def follow(self, until: int | None = None) -> None:
        """Takes in the log's new entries, up to `until` or to its end."""
        until = self._store.last_number() if until is None else until
        with self._lock:
            if until <= self.number:
                return
            for entries in self._runs(self.number, until):
                self._apply(entries)
            self.number = until

    def replace(self, place: int, recommender: Recommender, version: str | None) -> None:
        """Puts another model in a variant's place. The old one answers until the new one has caught up."""
        variant = Variant(recommender, version, self._store, self.histories, reached := self.number)
        with self._lock:
            for entries in self._runs(reached, self.number):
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
            if self.clock_was_set:
                return
            number, moment, histories = self.number, now(), self.histories.copy()
            recommenders = {variant.snapshot: variant.recommender for variant in self.variants}
            signals = {name: recommender.signals for name, recommender in recommenders.items()}
        parts = {_HISTORIES: histories.to_bytes()} | {name: packed(state) for name, state in signals.items()}
        if self._store.save_snapshots(parts, number, moment):
            self.saved = number

    def _runs(self, after: int, until: int) -> Iterator[list[Entry]]:
        """A part of the log, in runs of one kind."""
        for entries in self._store.entries(after=after, until=until):
            yield from (list(run) for _, run in groupby(entries, lambda entry: entry.kind))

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


def _clock_setting() -> int:
    return now() - int(time.monotonic() * SECOND)
