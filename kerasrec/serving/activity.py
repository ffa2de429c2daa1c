"""What readers are being shown and are clicking."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.logs import as_log
from kerasrec.serving.messages import Event, Time, as_time
from kerasrec.signals import SignalState
from kerasrec.signals.counters import CLICKS, HALF_LIVES, HOUR, VIEWS

SILENCE = 10_000
"""After this many events in a row without a click, a warning asks whether clicks are reported at all."""
_PER_HOUR = np.array([HOUR / span if span >= HOUR / 4 else 0 for span in HALF_LIVES.values()], np.float32)
_TICK = np.timedelta64(1, "us")


class Activity:
    """A private copy of a model's signal state, or one with no delay for a model that has none. It is not thread-safe.

    Args:
        state: The model's state.
        index: The articles.
        clicks: Whether events report clicks.
        negatives_drawn: The model was trained on a log of clicks alone, so views must not be counted.
    """

    def __init__(self, state: SignalState | None, index: ArticleIndex, clicks: bool, negatives_drawn: bool) -> None:
        self.state = state.copy() if state else SignalState(timedelta(0))
        self._index, self.clicks, self._negatives_drawn = index, clicks, bool(state) and negatives_drawn
        self._since_click = 0  # events

    def clock(self, time: Time | None) -> np.datetime64:
        """The time at which the signals are read. They cannot go back, and with no delay include the latest event."""
        return as_time(time) if self.state.until is None else max(as_time(time), self.state.until + self._step)

    def stamp(self, events: Sequence[Event]) -> list[Event]:
        """The events in time order, with the times at which they would be counted."""
        ordered, until = sorted(events, key=lambda event: as_time(event.time)), self.state.until
        return [x if until is None or as_time(x.time) >= until else replace(x, time=until) for x in ordered]

    def observe(self, events: Sequence[Event] | Impressions) -> None:
        self.state.counts_repeats = False  # whatever an old model was trained on, one reader must not make a top story
        if isinstance(events, Impressions):
            log = replace(events, negatives_drawn=events.negatives_drawn or self._negatives_drawn)
            self.state.observe(log, self.clicks and log.clicked is not None)
            return
        if not (ordered := self.stamp(events)):
            return
        lists = [event.shown or event.clicked for event in ordered]
        rows, times = [self._index.rows(ids) for ids in lists], np.array([event.time for event in ordered])
        log = replace(
            as_log(self._index, ordered, rows, times, self.state.context.columns, self.state.context.page),
            ids=np.array([secrets.token_hex(8) for _ in ordered], object),  # equal events at one time are no repeat
            clicked=np.array([x in event.clicked for event, ids in zip(ordered, lists, strict=True) for x in ids]),
            negatives_drawn=self._negatives_drawn,
            unshown=np.array([not event.shown for event in ordered]),
        )
        self.state.observe(log, self.clicks)
        self._listen(ordered)

    def signals(self, log: Impressions) -> np.ndarray:
        """The signals of lists as they are shown."""
        return self.state.read(replace(log, negatives_drawn=self._negatives_drawn), self.clicks, advance=True)

    def views(self, rows: np.ndarray, now: np.datetime64) -> np.ndarray:
        """How often each row was shown in the last days."""
        return self._counts(rows, now)[:, -1, VIEWS]

    def popularity(self, rows: np.ndarray, now: np.datetime64) -> np.ndarray:
        """How often each row was clicked in the last days."""
        return self._counts(rows, now)[:, -1, CLICKS]

    def click_speed(self, rows: np.ndarray, now: np.datetime64) -> np.ndarray:
        """The sum of each row's clicks an hour at several half-lives, so that it suits busy and quiet sites alike."""
        return self._counts(rows, now)[..., CLICKS] @ _PER_HOUR

    def warm_up(self) -> None:
        """Has Numba compile the counting now, on a state that is thrown away."""
        scratch, ids = Activity(self.state.emptied(), self._index, True, False), self._index.articles.ids[:1].tolist()
        scratch.observe([Event(user="reader", shown=ids, clicked=ids)])

    @property
    def _step(self) -> np.timedelta64:
        return _TICK * (not self.state.delay)

    def _counts(self, rows: np.ndarray, now: np.datetime64) -> np.ndarray:
        return self.state.counts(self._index.articles.ids[rows], now)

    def _listen(self, events: Sequence[Event]) -> None:
        before = self._since_click
        self._since_click = 0 if any(event.clicked for event in events) else before + len(events)
        if self.clicks and before < SILENCE <= self._since_click:
            logging.getLogger("kerasrec").warning(
                f"{SILENCE:,} events in a row had no click. If this site reports views alone, set clicks=False "
                "(--noclicks), or the model takes every article for one that nobody clicks."
            )
