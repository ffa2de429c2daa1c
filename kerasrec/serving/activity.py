"""What readers are being shown and are clicking: a model's signals, and each article's popularity."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby

import numpy as np

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.logs import as_log
from kerasrec.serving.messages import Event, Query, Time, as_time
from kerasrec.signals import NAMES, SignalState

SILENCE = 500
"""After this many events in a row without a click, the signals are read as for a log that has no labels."""
_FADED = 1e-3  # about one click two days ago
_USUAL_LIST = 16
_REFRESH = np.timedelta64(60, "s")
_PART = 8192  # articles whose signals are read at once


class Activity:
    """A private copy of a model's signal state, or a new state for a model that has none. It is not thread-safe.

    Args:
        state: The model's state.
        index: The articles.
        clicks: Whether events report clicks.
        negatives_drawn: The model was trained on a log of clicks alone, so views must not be counted.
    """

    def __init__(self, state: SignalState | None, index: ArticleIndex, clicks: bool, negatives_drawn: bool) -> None:
        self.state = state.copy() if state else SignalState()
        self._index, self._may_click, self._negatives_drawn = index, clicks, negatives_drawn
        self._since_click = 0  # events
        # Views help to guess what a model with signals will like. In a list of their own they would feed on themselves.
        self._columns = [NAMES.index(name) for name in ("clicks_1h", "clicks_6h", *["exposure_1h"] * bool(state))]
        self._popularity = np.zeros(0, np.float32)
        self._refreshed = self.clock(None)
        self._stale: set[int] = set()
        self.mark_stale(np.arange(len(index)))

    @property
    def _clicks(self) -> bool:
        """A site that reports views alone would make the model take every article for one that nobody clicks."""
        return self._may_click and self._since_click < SILENCE

    def clock(self, time: Time | None) -> np.datetime64:
        """`time`, or the latest event's if that is later: the state cannot go back."""
        until = self.state.until
        return as_time(time) if until is None else max(as_time(time), until)

    def stamp(self, events: Sequence[Event]) -> list[Event]:
        """The events in time order, with the times at which they would be counted."""
        return [replace(event, time=self.clock(event.time)) for event in sorted(events, key=lambda e: as_time(e.time))]

    def observe(self, events: Sequence[Event]) -> None:
        for shown, run in groupby(self.stamp(events), lambda event: bool(event.shown)):
            alike = list(run)
            lists = [event.shown or event.clicked for event in alike]
            times = np.array([event.time for event in alike])
            log = as_log(self._index, alike, [self._index.rows(ids) for ids in lists], times)
            clicked = [np.isin(ids, event.clicked) for event, ids in zip(alike, lists, strict=True)]
            log = replace(
                log,
                ids=np.array([secrets.token_hex(8) for _ in alike], object),  # equal events at one time are no repeat
                clicked=np.concatenate(clicked),
                negatives_drawn=self._negatives_drawn or not shown,
            )
            for event in alike:
                self._since_click = 0 if event.clicked else self._since_click + 1
            self.state.observe(log, self._clicks or (self._may_click and any(event.clicked for event in alike)))
            self.mark_stale(log.candidates.values[log.candidates.values != UNKNOWN])

    def signals(self, log: Impressions, as_shown: bool) -> np.ndarray:
        """The signals of lists of one length. A shortlist is not `as_shown`: nobody sees it, and its length would be
        far from any in training, so each of its articles is read as part of a list of the usual length."""
        log, length = replace(log, negatives_drawn=self._negatives_drawn), len(log.candidates[0])
        if as_shown or length <= _USUAL_LIST:
            return self.state.read(log, self._clicks)
        padding = (0, 0), (0, -length % _USUAL_LIST)
        rows = np.pad(log.candidates.flat().reshape(-1, length), padding, constant_values=UNKNOWN)
        parts = log.take(np.arange(len(log)).repeat(rows.shape[1] // _USUAL_LIST))
        parts = replace(parts, candidates=Ragged.from_lengths(rows.ravel(), np.full(len(parts), _USUAL_LIST)))
        return self.state.read(parts, self._clicks).reshape(*rows.shape, -1)[:, :length].reshape(-1, len(NAMES))

    def mark_stale(self, rows: np.ndarray) -> None:
        """Notes articles whose popularity may have risen."""
        if self.state.until is not None:
            self._stale.update(rows.tolist())

    def popularity(self, now: np.datetime64) -> np.ndarray:
        """How much each article was clicked in the last hours, with no feedback delay.

        Reading a catalogue's signals would take too long for a request. So an article is read after an event, and then
        once a minute until its clicks have faded.
        """
        if len(self._popularity) < len(self._index):
            self._popularity = np.pad(self._popularity, (0, len(self._index) - len(self._popularity)))
        if abs(now - self._refreshed) >= _REFRESH:  # at an earlier time, what has faded may count again
            self.mark_stale(np.flatnonzero(self._popularity) if now > self._refreshed else np.arange(len(self._index)))
            self._refreshed = now
        stale, self._stale = np.fromiter(self._stale, np.int32), set()
        undelayed = now + np.timedelta64(self.state.delay + timedelta(microseconds=1))
        for start in range(0, len(stale), _PART):
            rows = stale[start : start + _PART]
            popularity = self.state.read(as_log(self._index, [Query()], [rows], undelayed))[:, self._columns].sum(
                axis=1
            )
            self._popularity[rows] = np.where(popularity > _FADED, popularity, 0)
        return self._popularity

    def warm_up(self) -> None:
        """Has Numba compile the state's loops now, on a state that is thrown away."""
        scratch = Activity(SignalState(), self._index, self._clicks, self._negatives_drawn)
        scratch.observe([Event(user="reader", shown=[self._index.articles.ids[0]])])
        scratch.popularity(scratch.clock(None))
