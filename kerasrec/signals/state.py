"""The one place where events become signals, for training, evaluation and serving."""

import copy
from collections.abc import Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.signals import events, storage
from kerasrec.signals.columns import NAMES, assemble
from kerasrec.signals.counters import HORIZON, HOUR, Counters
from kerasrec.signals.events import blocks, fingerprints, micros, readers
from kerasrec.signals.history import ARTICLE, history_shares, level_names
from kerasrec.signals.visits import NONE, Visits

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
        >>> dev = state.before(data.dev).replay(data.dev, clicks=False)
        >>> dev.shape == (len(data.dev.candidates.flat()), len(NAMES))
        True
    """

    NAMES = NAMES

    def __init__(self, delay: timedelta | np.timedelta64 = timedelta(minutes=10)) -> None:
        self._delay = float(np.timedelta64(delay) / np.timedelta64(1, "us"))
        if not self._delay >= 0:
            raise KerasrecError(f"The feedback delay must be zero or more, not {delay}.")
        self._counters, self._visits = Counters(), Visits()
        self._since, self._until, self._swept = np.inf, -np.inf, -np.inf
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
        times = micros(impressions.times)
        return not (times < self._until).any() and self._last_seen.isdisjoint(fingerprints(impressions, self._until))

    def before(self, impressions: Impressions, clicks: bool = True) -> Self:
        """A new state as it was just before a log, ready to `replay` or `observe` it. This one does not change.

        It has counted the earlier rows of the log that this one is a part of. If this state already holds some of the
        log's time, the new one is rebuilt from those rows, and from the data set's earlier splits.

        Args:
            impressions: The log.
            clicks: Whether to use the labels of the earlier rows that are later than `until`.

        Raises:
            KerasrecError: if it must be rebuilt, and the rows reach back neither to its first event nor for a week.
        """
        if not len(impressions):
            return self.copy()
        start = float(micros(impressions.times).min())
        if self.accepts(impressions):
            state, logs = self.copy(), [impressions.whole]
        else:
            state, logs = type(self)(self.delay), self._earlier_logs(impressions, start)
        for log in logs:
            times = micros(log.times)
            for stop, labels in (min(start, self._until + 1), True), (start, clicks):
                rows = np.flatnonzero((state._until < times) & (times < stop))
                state.observe(log.take(rows), labels and log.clicked is not None)
        return state

    def replay(self, impressions: Impressions, clicks: bool, names: Sequence[str] = NAMES) -> np.ndarray:
        """Walks a log in time order, giving each impression its signals and counting its events.

        Replaying a log in several time-ordered parts gives the same signals as replaying it whole. Page views and
        late clicks are counted at their own times, whichever part their lists are in.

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
        for block, rows in blocks(impressions):
            shares = history_shares(block)
            slots, heads = self._record(block, shares, clicks)
            signals[rows] = self._signals(block, shares, slots, heads, clicks, advance=True)[:, columns]
            self._settle()
        self._finish(impressions, clicks)
        return signals

    def observe(self, impressions: Impressions, clicks: bool | None = None) -> None:
        """Changes the state as `replay` does, but computes no signals. By default it uses any labels."""
        clicks = impressions.clicked is not None if clicks is None else clicks
        self._check(impressions, clicks)
        for block, _ in blocks(impressions):
            self._record(block, history_shares(block), clicks)
            self._settle()
        self._finish(impressions, clicks)

    def read(self, impressions: Impressions, clicks: bool = True) -> np.ndarray:
        """What `replay` would give each impression if it came next. This changes nothing and reads no label."""
        if (micros(impressions.times) < self._until).any():
            raise KerasrecError(
                f"Signals cannot be read at {impressions.times.min()}: they hold later events, up to {self.until}."
            )
        signals = np.empty((impressions.candidates.lengths.sum(), len(NAMES)), np.float32)
        for block, rows in blocks(impressions):
            slots = self._slots(block, block.candidates.flat(), add=False)
            heads = self._visits.find(readers(block, block.users))
            signals[rows] = self._signals(block, history_shares(block), slots, heads, clicks, advance=False)
        return signals

    def forget(self, user_id: str) -> bool:
        """Removes a reader's id and visits, and tells if there were any. Their share of the articles' counts stays."""
        held = user_id in self._visits.latest
        self._visits.forget(user_id)
        return held

    @property
    def readers(self) -> list[str]:
        """The ids that it holds."""
        return list(self._visits.latest)

    def without_readers(self) -> Self:
        """A copy that has forgotten them all."""
        state = self.copy()
        state._visits = Visits()
        return state

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes one file into `folder`. It holds the ids of recent readers."""
        self._sweep()
        clock = {"delay": self._delay, "since": self._since, "until": self._until, "last_seen": sorted(self._last_seen)}
        storage.write(Path(folder), clock, self._counters, self._visits)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Reads what `save` wrote. Nothing is unpickled."""
        state = cls()
        clock, state._counters, state._visits = storage.read(Path(folder))
        state._delay, state._since, state._until = clock["delay"], clock["since"], clock["until"]
        state._last_seen = clock["last_seen"]
        return state

    def _check(self, log: Impressions, clicks: bool) -> None:
        if clicks and log.clicked is None:
            raise KerasrecError("The log has no labels, so its clicks cannot be replayed.")
        if not self.accepts(log):
            raise KerasrecError(
                f"The log starts at {log.times.min()}, but the signals already hold the events up to {self.until}. "
                "Use a later log, or the state that `before(log)` gives."
            )

    def _earlier_logs(self, log: Impressions, start: float) -> list[Impressions]:
        """The logs that came with this one, oldest first, if they can stand in for what the state held at `start`."""
        logs = [log.whole]
        while _first(logs[0]) > self._since and log.previous:
            log = log.previous()
            logs.insert(0, log.whole)
        if _first(logs[0]) > (needed := max(self._since, start - HORIZON)):
            raise KerasrecError(
                f"The log starts at {_spelled(start)}, but the model's signals already hold the events up to "
                f"{_spelled(self._until)}. Give the rows from {_spelled(needed)} on as well, so that the signals can "
                "be rebuilt, and choose the later part with --since. Or start after the signals' end."
            )
        return logs

    def _slots(self, log: Impressions, articles: np.ndarray, add: bool) -> np.ndarray:
        codes, rows = pd.factorize(articles)
        return self._counters.find(level_names(log.articles, rows), add)[codes]

    def _record(self, log: Impressions, shares: np.ndarray, clicks: bool) -> tuple[np.ndarray, np.ndarray]:
        """Stores a block's events. Returns its candidates' slots, and the visit that each impression reads from."""
        slots = self._slots(log, log.candidates.flat(), add=True)
        lone = self._due(log, log.times[-1] if clicks else None)
        records, places = events.merged(lone, events.of_lists(log, slots, shares, clicks))
        heads = self._store(*records)[places]
        if log.made_up is not None:
            heads[log.made_up] = self._visits.find(readers(log, log.users[log.made_up]))
        self._last_seen.update(fingerprints(log, self._until))
        return slots, heads

    def _due(self, log: Impressions, end: np.datetime64 | None) -> events.Records:
        """The log's lone clicks after `until`, up to and including `end`."""
        lone, until = log.lone_clicks, self.until
        start = 0 if until is None else np.searchsorted(lone.times, until, "right")
        due = slice(start, 0 if end is None else np.searchsorted(lone.times, end, "right"))
        slots = self._slots(log, lone.articles[due], add=True)
        return events.of_clicks(lone.times[due], readers(log, lone.users[due]), slots)

    def _store(self, visits: np.ndarray, names: np.ndarray, happened: np.ndarray) -> np.ndarray:
        """Takes in records, moves the clock to the last, and returns the same reader's visit before each."""
        self._counters.add(happened)
        known, heads = pd.notna(names), np.full(len(visits), NONE)
        items = events.as_items(happened)[np.repeat(known, visits["size"])]
        heads[known] = self._visits.add(names[known], visits[known], items)
        self._since = min(self._since, float(visits["time"][0]))
        if visits["time"][-1] > self._until:
            self._until, self._last_seen = float(visits["time"][-1]), set()
        return heads

    def _finish(self, log: Impressions, clicks: bool) -> None:
        """Once a whole log's last impressions are counted, no part is left to bring the clicks that came after them."""
        lone, whole = log.lone_clicks, log.whole
        ended = clicks and len(lone) and self.until == whole.times.max() < lone.times[-1]
        if ended and self._last_seen.issuperset(fingerprints(whole, self._until)):
            self._store(*self._due(log, lone.times[-1]))
            self._settle()

    def _signals(
        self, log: Impressions, shares: np.ndarray, slots: np.ndarray, heads: np.ndarray, clicks: bool, advance: bool
    ) -> np.ndarray:
        cutoffs, lengths = micros(log.times) - self._delay, log.candidates.lengths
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


def _first(log: Impressions) -> float:
    """The time of a log's first event."""
    return float(micros(np.append(log.lone_clicks.times[:1], log.times.min())).min())


def _spelled(time: float) -> str:
    return f"{np.datetime64(int(time), 'us').astype('datetime64[s]')} UTC"
