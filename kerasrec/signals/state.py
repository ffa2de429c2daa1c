"""The one place where events become signals, for training, evaluation and serving."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.signals import storage
from kerasrec.signals.columns import NAMES, assemble
from kerasrec.signals.counters import EVENT, HOUR, SITE, Counters
from kerasrec.signals.history import ARTICLE, history_shares, level_names
from kerasrec.signals.visits import ITEM, NONE, VISIT, Visits

BLOCK = 2**16
"""Candidates handled at once, which bounds the temporary arrays."""
SWEEP = 6 * HOUR
"""How often, by the log's clock, expired rows are dropped. This changes no signal."""


class SignalState:
    """What is known about articles and readers after some events. It is keyed by outside ids, so one state serves
    logs with different catalogues. It is not thread-safe.

    Args:
        delay: An impression sees only the events strictly older than its own time minus this.

    Example:
        >>> state = SignalState()
        >>> train = state.replay(data.train, clicks=True)
        >>> dev = state.copy().replay(data.dev, clicks=False)
        >>> dev.shape == (len(data.dev.candidates.flat()), len(NAMES))
        True
    """

    NAMES = NAMES

    def __init__(self, delay: timedelta | np.timedelta64 = timedelta(minutes=10)) -> None:
        self._delay = float(np.timedelta64(delay) / np.timedelta64(1, "us"))
        if not self._delay >= 0:
            raise KerasrecError(f"The feedback delay must be zero or more, not {delay}.")
        self._counters, self._visits = Counters(), Visits()
        self._until = self._swept = -np.inf
        self._last_seen: set[str] = set()  # fingerprints of the impressions at `until`

    @property
    def delay(self) -> timedelta:
        return timedelta(microseconds=self._delay)

    @property
    def until(self) -> np.datetime64 | None:
        """The time of the latest event, or `None` before the first."""
        return np.datetime64(int(self._until), "us") if np.isfinite(self._until) else None

    def accepts(self, impressions: Impressions) -> bool:
        """Whether the log is all new: nothing in it is before `until`, and what is at `until` was not counted yet."""
        times = _times(impressions)
        return not (times < self._until).any() and self._last_seen.isdisjoint(_fingerprints(impressions, self._until))

    def replay(self, impressions: Impressions, clicks: bool, names: Sequence[str] = NAMES) -> np.ndarray:
        """Walks a log in time order, giving each impression its signals and counting its events.

        Replaying a log in several time-ordered parts gives the same signals as replaying it whole.

        Args:
            impressions: A log in any order that the state `accepts`.
            clicks: Whether to use the labels. If not, the signals that need them are zero.
            names: The signals to return.

        Returns:
            `float32` of shape `(candidates, len(names))`, in the order of `impressions.candidates.flat()`.
        """
        self._check(impressions, clicks)
        columns = [NAMES.index(name) for name in names]
        signals = np.empty((impressions.candidates.lengths.sum(), len(names)), np.float32)
        for block, rows in _blocks(impressions):
            shares = history_shares(block)
            slots, heads = self._record(block, shares, clicks)
            signals[rows] = self._signals(block, shares, slots, heads, clicks, advance=True)[:, columns]
            self._settle()
        return signals

    def observe(self, impressions: Impressions, clicks: bool | None = None) -> None:
        """Changes the state as `replay` does, but computes no signals. By default it uses any labels."""
        clicks = impressions.clicked is not None if clicks is None else clicks
        self._check(impressions, clicks)
        for block, _ in _blocks(impressions):
            self._record(block, history_shares(block), clicks)
            self._settle()

    def read(self, impressions: Impressions, clicks: bool = True) -> np.ndarray:
        """What `replay` would give each impression if it came next. This changes nothing and reads no label."""
        if (_times(impressions) < self._until).any():
            raise KerasrecError(
                f"Signals cannot be read at {impressions.times.min()}: they hold later events, up to {self.until}."
            )
        signals = np.empty((impressions.candidates.lengths.sum(), len(NAMES)), np.float32)
        for block, rows in _blocks(impressions):
            slots, heads = self._slots(block, add=False), self._visits.find(_readers(block))
            signals[rows] = self._signals(block, history_shares(block), slots, heads, clicks, advance=False)
        return signals

    def forget(self, user_id: str) -> bool:
        """Removes a reader's id and visits, and tells if there were any. Their share of the articles' counts stays."""
        held = user_id in self._visits.latest
        self._visits.forget(user_id)
        return held

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes one file into `folder`. It holds the ids of recent readers."""
        self._sweep()
        clock = {"delay": self._delay, "until": self._until, "last_seen": sorted(self._last_seen)}
        storage.write(Path(folder), clock, self._counters, self._visits)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Reads what `save` wrote. Nothing is unpickled."""
        state = cls()
        clock, state._counters, state._visits = storage.read(Path(folder))
        state._delay, state._until, state._last_seen = clock["delay"], clock["until"], clock["last_seen"]
        return state

    def _check(self, log: Impressions, clicks: bool) -> None:
        if clicks and log.clicked is None:
            raise KerasrecError("The log has no labels, so its clicks cannot be replayed.")
        if not self.accepts(log):
            raise KerasrecError(
                f"The log starts at {log.times.min()}, but the signals already hold the events up to {self.until}. "
                "Use a later log, or start from an empty state."
            )

    def _slots(self, log: Impressions, add: bool) -> np.ndarray:
        codes, rows = pd.factorize(log.candidates.flat())
        return self._counters.find(level_names(log.articles, rows), add)[codes]

    def _record(self, log: Impressions, shares: np.ndarray, clicks: bool) -> tuple[np.ndarray, np.ndarray]:
        """Stores a block's events. Returns its candidates' slots and the visit before each of its impressions."""
        times, lengths, owners = _times(log), log.candidates.lengths, log.candidates.owners()
        slots = self._slots(log, add=True)
        clicked = log.labels.flat() if clicks else np.zeros(len(owners), bool)
        happened = clicked | (not log.negatives_drawn)
        exposure = (not log.negatives_drawn) / np.maximum(lengths, 1)

        events = np.zeros(len(owners), EVENT)
        events["time"], events["slots"], events["exposure"] = times[owners], slots, exposure[owners]
        events["clicked"], events["labelled"], events["affinity"][:, :SITE] = clicked, clicks, shares
        self._counters.add(events[happened])

        known = log.users != UNKNOWN
        visits, items = np.zeros(len(log), VISIT), np.zeros(len(owners), ITEM)
        visits["time"], visits["shown"] = times, not log.negatives_drawn
        visits["size"] = np.bincount(owners[happened], minlength=len(log))
        items["slot"], items["clicked"] = slots[:, ARTICLE], clicked
        heads = np.full(len(log), NONE)
        heads[known] = self._visits.add(_readers(log)[known], visits[known], items[happened & known[owners]])

        if times[-1] > self._until:
            self._until, self._last_seen = float(times[-1]), set()
        self._last_seen.update(_fingerprints(log, self._until))
        return slots, heads

    def _signals(
        self, log: Impressions, shares: np.ndarray, slots: np.ndarray, heads: np.ndarray, clicks: bool, advance: bool
    ) -> np.ndarray:
        cutoffs, lengths = _times(log) - self._delay, log.candidates.lengths
        readings = self._counters.read(slots, np.repeat(cutoffs, lengths), advance)
        recalls = self._visits.read(heads, cutoffs, lengths, slots[:, ARTICLE].copy())
        return assemble(log, readings, recalls, shares, clicks)

    def _settle(self) -> None:
        self._counters.advance(self._until - self._delay)
        if self._until - self._swept >= SWEEP:
            self._sweep()

    def _sweep(self) -> None:
        if self.until is not None:
            cutoff = self._until - self._delay
            self._visits.expire(cutoff, self._counters.expire(cutoff))
            self._swept = self._until


def _times(log: Impressions) -> np.ndarray:
    return log.times.astype("datetime64[us]").astype(np.float64)


def _readers(log: Impressions) -> np.ndarray:
    """Each impression's reader id, or `None`."""
    readers = np.full(len(log), None)
    known = log.users != UNKNOWN
    readers[known] = log.user_ids[log.users[known]]
    return readers


def _fingerprints(log: Impressions, time: float) -> Iterator[str]:
    """Tells apart the impressions at one time. Ids alone cannot, since they may repeat."""
    log = log.take(np.flatnonzero(_times(log) == time))
    for index, reader in enumerate(_readers(log)):
        rows = log.candidates[index]
        parts = [log.ids[index], reader, *sorted(log.articles.ids[rows[rows != UNKNOWN]])]
        yield hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:16]


def _blocks(log: Impressions) -> Iterator[tuple[Impressions, np.ndarray]]:
    """Runs of about `BLOCK` candidates in time order, each with its candidates' places in `log.candidates.flat()`."""
    lengths = log.candidates.lengths
    places = Ragged.from_lengths(np.empty(0), lengths)
    order = np.argsort(log.times, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(np.cumsum(lengths[order]) // BLOCK)) + 1):
        if len(rows):
            yield log.take(rows), places.take(rows).positions()
