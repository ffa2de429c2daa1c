"""What readers are being shown and are clicking: a listwise model's signals, and every model's sense of what is hot."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import groupby

import numpy as np

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.serving.messages import Event, Reader, Time, as_time
from kerasrec.serving.shelf import Shelf
from kerasrec.signals import NAMES, SignalState

SILENCE = 500
"""After this many events in a row without a click, the signals are read as for a log that has no labels."""
_COLD = 1e-3  # about one click two days ago
_USUAL_LIST = 16
_REFRESH = np.timedelta64(60, "s")
_PART = 8192  # articles whose signals are read at once


def as_log(
    shelf: Shelf, readers: Sequence[Reader], lists: Sequence[np.ndarray], times: np.ndarray | np.datetime64
) -> Impressions:
    """An unlabelled impression per reader. Articles that the shelf lacks leave the histories, as they do in a file."""
    names = np.array([reader.user for reader in readers], object)
    return Impressions(
        articles=shelf.articles,
        ids=np.full(len(readers), "", object),
        times=np.broadcast_to(times, len(readers)),
        user_ids=names,
        users=np.where(names.astype(bool), np.arange(len(readers)), UNKNOWN),
        histories=_ragged([shelf.known(reader.history) for reader in readers]),
        candidates=_ragged(lists),
        clicked=None,
    )


def _ragged(lists: Sequence[np.ndarray]) -> Ragged:
    return Ragged.from_lengths(np.concatenate(lists, dtype=np.int32), np.array([len(rows) for rows in lists]))


class Activity:
    """A private copy of a model's signal state, or a new state for a model that has none. It is not thread-safe.

    Args:
        state: The model's state.
        shelf: The articles.
        clicks: Whether events report clicks.
        negatives_drawn: The model was trained on a log of clicks alone, so views must not be counted.
    """

    def __init__(self, state: SignalState | None, shelf: Shelf, clicks: bool, negatives_drawn: bool) -> None:
        self.state = state.copy() if state else SignalState()
        self._shelf, self._may_click, self._negatives_drawn = shelf, clicks, negatives_drawn
        self._since_click = 0  # events
        # Views help to guess what a model with signals will like. In a list of their own they would feed on themselves.
        self._columns = [NAMES.index(name) for name in ("clicks_1h", "clicks_6h", *["exposure_1h"] * bool(state))]
        self._heat = np.zeros(0, np.float32)
        self._refreshed = self.clock(None)
        self._stirred: set[int] = set()
        self.stir(np.arange(len(shelf)))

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
            log = as_log(self._shelf, alike, [self._shelf.rows(ids) for ids in lists], times)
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
            self.stir(log.candidates.values[log.candidates.values != UNKNOWN])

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

    def stir(self, rows: np.ndarray) -> None:
        """Notes articles whose heat may have risen."""
        if self.state.until is not None:
            self._stirred.update(rows.tolist())

    def heat(self, now: np.datetime64) -> np.ndarray:
        """How much each article was clicked in the last hours, with no feedback delay.

        Reading a catalogue's signals would take too long for a request. So an article is read after an event, and then
        once a minute until it has cooled.
        """
        if len(self._heat) < len(self._shelf):
            self._heat = np.pad(self._heat, (0, len(self._shelf) - len(self._heat)))
        if abs(now - self._refreshed) >= _REFRESH:  # at an earlier time, what has cooled may be warm again
            self.stir(np.flatnonzero(self._heat) if now > self._refreshed else np.arange(len(self._shelf)))
            self._refreshed = now
        stirred, self._stirred = np.fromiter(self._stirred, np.int32), set()
        undelayed = now + np.timedelta64(self.state.delay + timedelta(microseconds=1))
        for start in range(0, len(stirred), _PART):
            rows = stirred[start : start + _PART]
            heat = self.state.read(as_log(self._shelf, [Reader()], [rows], undelayed))[:, self._columns].sum(axis=1)
            self._heat[rows] = np.where(heat > _COLD, heat, 0)
        return self._heat

    def rehearse(self) -> None:
        """Has Numba compile the state's loops now, on a state that is thrown away."""
        scratch = Activity(SignalState(), self._shelf, self._clicks, self._negatives_drawn)
        scratch.observe([Event(user="reader", shown=[self._shelf.articles.ids[0]])])
        scratch.heat(scratch.clock(None))
