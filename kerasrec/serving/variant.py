"""One of the models that a server runs, with its own place in the log."""

import hashlib
import io
import logging
import tempfile
import threading
import zipfile
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.features.features import USER
from kerasrec.serving.histories import Histories
from kerasrec.serving.messages import Event
from kerasrec.serving.rules import MOST_READ
from kerasrec.signals import SignalState
from kerasrec.store.entries import DAY, Entry, Kind, fold, micros, now
from kerasrec.store.store import IS_CHANGE, IS_EVENT, Store
from kerasrec.store.tables import log

if TYPE_CHECKING:
    from kerasrec.serving.recommender import Recommender

COUNTED = 14 * DAY
"""Seven of the signals' longest half-lives: older events have faded below 1%."""
_MOST_UNCOUNTED = 500  # events. Beyond that their writer counts them, so that a flood slows the writers most.


class Variant:
    """A recommender that has been brought up to the entry `until`, and can then be given those that follow.

    Attributes:
        version: Tells the model's file from any other.
        snapshot: The name under which its signals are kept. Variants with one name count alike.
        learned: The readers whom the model's file holds.
    """

    def __init__(
        self, recommender: Recommender, version: str | None, store: Store, histories: Histories, until: int
    ) -> None:
        self.recommender, self.version, self._store, self._histories = recommender, version, store, histories
        self.snapshot = snapshot = _snapshot_name(recommender, version)
        self._posted: dict[str, dict[str, Any]] = {}
        self._restored, self._uncounted, self._counting = 0, deque[Entry](), threading.Lock()
        model = recommender.model
        signals, users = (model.signals, model.features.get(USER)) if model else (None, None)
        self.learned = {*getattr(users, "known", ()), *(signals.readers if signals else ())} - {None}
        self._trained = micros(signals.until) if signals and signals.until is not None else 0

        changes = store.all(IS_CHANGE, log.c.number <= until)
        for kind in Kind.TAKEDOWN, Kind.ARTICLE, Kind.ERASURE:
            if entries := [entry for entry in changes if entry.kind is kind]:
                self.apply(entries)
        if (saved := store.snapshot(snapshot)) and saved.time > now() - COUNTED:
            try:
                recommender.signals, self._restored = _unpacked(saved.data), saved.number
            except (KerasrecError, zipfile.BadZipFile, TypeError) as error:
                logging.getLogger("kerasrec").warning(f"The snapshot {snapshot!r} is passed over: {error}")
        for events in store.entries(IS_EVENT, log.c.time > self._since(), after=self._restored, until=until):
            self.apply(events)
        self.current()

    def current(self) -> Recommender:
        """The recommender, once it has counted every event that was applied.

        Events wait for this, so that a writer need not queue behind the scoring, and many are counted in one call.
        """
        with self._counting:
            events, since = [self._uncounted.popleft() for _ in range(len(self._uncounted))], self._since()
            new = [entry for entry in events if entry.number > self._restored and entry.time > since]
            self._each(new, lambda some: self.recommender.observe([self._event(entry) for entry in some]))
        return self.recommender

    def apply(self, entries: list[Entry]) -> None:
        """Takes in the next entries, which are all of one kind."""
        if entries[0].kind is Kind.EVENT:
            self._uncounted.extend(entries)
            if len(self._uncounted) < _MOST_UNCOUNTED:
                return
        recommender = self.current()
        match entries[0].kind:
            case Kind.ARTICLE:
                self._each(entries, self._add_articles)
            case Kind.TAKEDOWN:
                recommender.remove(str(entry.key) for entry in entries)
            case Kind.ERASURE:
                for reader in erased(self._store, entries, {*self.learned, *recommender.signals.readers}):
                    recommender.forget(reader)

    def _since(self) -> int:
        """A model's own signals have counted the events of its training log."""
        return max(self._trained, now() - COUNTED)

    def _event(self, entry: Entry) -> Event:
        """With its reader's history as it was then, and without the lists in its context, which no signal reads."""
        body = entry.body
        return Event(
            body["history"] if "history" in body else self._histories.of(entry.reader, entry.number),
            entry.reader,
            body.get("shown", ()),
            body.get("clicked", ()),
            np.datetime64(entry.time, "us"),
            context={name: x for name, x in body.get("context", {}).items() if not isinstance(x, list)},
            article=body.get("article"),
        )

    def _add_articles(self, entries: list[Entry]) -> None:
        posted = {str(entry.key): dict(self._posted.get(str(entry.key), {})) for entry in entries}
        self.recommender.add_articles(fold(entries, posted))
        self._posted |= posted

    def _each(self, entries: list[Entry], take: Callable[[list[Entry]], None]) -> None:
        """Passes on the entries together, or else in halves, until only one that is refused is left out."""
        try:
            if entries:
                take(entries)
        except KerasrecError as error:
            if len(entries) == 1:
                return self._store.warn(entries[0].number, f"{self.recommender.name} cannot read it: {error}")
            self._each(entries[: len(entries) // 2], take)
            self._each(entries[len(entries) // 2 :], take)


def erased(store: Store, erasures: Iterable[Entry], readers: Iterable[str]) -> list[str]:
    """Those of the readers whom the erasures stand for."""
    pseudonyms = {entry.key for entry in erasures}
    return [reader for reader in readers if store.pseudonym(reader) in pseudonyms]


def model_file(source: str) -> Path | None:
    """The user's own file that `--model` names. A preset, a download and `most_read` have none."""
    path = Path(source).expanduser()
    with suppress(OSError):
        path = path / "model.keras" if path.is_dir() else path
        return path if source != MOST_READ and path.is_file() else None
    return None


def version_of(source: str) -> str | None:
    if not (path := model_file(source)):
        return None
    with suppress(OSError), path.open("rb") as file:  # loading it gives the message
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return None


def _snapshot_name(recommender: Recommender, version: str | None) -> str:
    """Models without signals start from nothing, so tomorrow's can go on from today's counts."""
    model = recommender.model
    origin = (version or f"{model.name} until {model.signals.until}") if model and model.signals else "no model"
    return f"signals of {origin}{'' if recommender.clicks else ', views alone'}"


def packed(signals: SignalState) -> bytes:
    data = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(data, "w") as archive:
        signals.save(folder)
        for path in Path(folder).iterdir():
            archive.write(path, path.name)
    return data.getvalue()


def _unpacked(data: bytes) -> SignalState:
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.extractall(folder)
        return SignalState.load(folder)
