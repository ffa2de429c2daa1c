"""The one place where events become signals, for training, evaluation and serving."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from kerasrec.data.log import Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.signals import events, storage
from kerasrec.signals.columns import COUNTED, NAMES, assemble, of_successors
from kerasrec.signals.context import Context
from kerasrec.signals.counters import BLANK_SLOT, HORIZON, HOUR, SITE_SLOT, Counters
from kerasrec.signals.events import blocks, fingerprints, micros, readers
from kerasrec.signals.gathering import gather
from kerasrec.signals.history import ARTICLE, history_shares, level_names
from kerasrec.signals.situations import Situations, situations
from kerasrec.signals.successors import CLICK, Successors
from kerasrec.signals.visits import NONE, Visits

SWEEP = 6 * HOUR
"""How often, by the log's clock, expired rows are dropped. This changes no signal."""


class SignalState:
    """What is known about articles and readers after some events. It is keyed by outside ids, so one state serves
    logs with different catalogues. It is not thread-safe.

    Args:
        delay: An impression sees only the events strictly older than its own time minus this.
        context: The events' columns, such as the device, whose values' readers are also counted apart.
        names: `NAMES`, or `COUNTED`, which is cheaper.

    Example:
        >>> state = SignalState()
        >>> train = state.replay(data.train, clicks=True)
        >>> dev = state.before(data.dev).replay(data.dev, clicks=False)
        >>> dev.shape == (len(data.dev.candidates.flat()), len(NAMES))
        True
    """

    NAMES = NAMES

    def __init__(
        self,
        delay: timedelta | np.timedelta64 = timedelta(minutes=10),
        context: Context | None = None,
        names: tuple[str, ...] = NAMES,
    ) -> None:
        self.context, self.NAMES = context or Context(), names
        self.counts_repeats = False
        """Whether a reader's every click and view counts, as it does for a model of kerasrec 0.2."""
        self._delay = float(np.timedelta64(delay) / np.timedelta64(1, "us"))
        if not self._delay >= 0:
            raise KerasrecError(f"The feedback delay must be zero or more, not {delay}.")
        self._counters, self._successors, self._visits = Counters(), Successors(), Visits()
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
            state, logs = self.emptied(), self._earlier_logs(impressions, start)
        for log in logs:
            times = micros(log.times)
            for stop, labels in (min(start, self._until + 1), True), (start, clicks):
                rows = np.flatnonzero((state._until < times) & (times < stop))
                state.observe(log.take(rows), labels and log.clicked is not None)
        return state

    def replay(self, impressions: Impressions, clicks: bool, names: Sequence[str] | None = None) -> np.ndarray:
        """Walks a log in time order, giving each impression its signals and counting its events.

        Replaying a log in several time-ordered parts gives the same signals as replaying it whole. Page views and
        late clicks are counted at their own times, whichever part their lists are in.

        Args:
            impressions: A log in any order that the state `accepts`.
            clicks: Whether to use the labels. If not, the signals that need them are zero.
            names: The signals to return, if not all of the state's `NAMES`.

        Returns:
            `float32` of shape `(candidates, len(names))`, in the order of `impressions.candidates.flat()`.
        """
        self._check(impressions, clicks)
        columns = [self.NAMES.index(name) for name in names or self.NAMES]
        signals = np.empty((impressions.candidates.lengths.sum(), len(columns)), np.float32)
        for block, rows in blocks(impressions):
            shares = history_shares(block)
            signals[rows] = self._signals(block, shares, *self._record(block, shares, clicks), clicks)[:, columns]
            self._settle()
        self._finish(impressions, clicks)
        return signals

    def observe(self, impressions: Impressions, clicks: bool | None = None) -> None:
        """Changes the state as `replay` does, but computes no signals. By default it uses any labels."""
        for _ in self.observing(impressions, clicks):
            pass

    def observing(self, impressions: Impressions, clicks: bool | None = None) -> Iterator[np.datetime64]:
        """`observe` in steps, each of which gives a time. Until the next, requests from the last step's time up to
        that one can be given to `gather` or `read_next`, which see the log as it was then."""
        clicks = impressions.clicked is not None if clicks is None else clicks
        self._check(impressions, clicks)
        for block, _ in blocks(impressions):
            self._record(block, history_shares(block), clicks)
            yield block.times[-1]
            self._settle()
        self._finish(impressions, clicks)

    def read(self, impressions: Impressions, clicks: bool = True, advance: bool = False) -> np.ndarray:
        """What `replay` would give each impression if it came next. This reads no label.

        It changes nothing, for which it copies the counts if their delay has run out for some events. A server sets
        `advance`: those events are then counted for good, and an earlier request sees them too.
        """
        times, state = micros(impressions.times), self
        if (times < self._until).any():
            raise KerasrecError(
                f"Signals cannot be read at {impressions.times.min()}: they hold later events, up to {self.until}."
            )
        if not advance and self._counters.pending.holds_before(times.max(initial=-np.inf) - self._delay):
            state = copy.copy(self)
            state._counters, state._successors = copy.deepcopy((self._counters, self._successors))
        return state._read(impressions, clicks, whole_histories=False)

    def gather(self, requests: Impressions, count: int, rows: Callable[[list[str]], np.ndarray]) -> Ragged:
        """For requests in time order, up to `count` articles that each may click next, the likeliest first.

        It advances, as `read` can. `rows` turns distinct ids into what the result holds.
        """
        readers = self._situations(requests, np.full(len(requests), NONE), add=False)
        slots = gather(self._counters, self._successors, readers.records, self._cutoffs(requests.times), count)
        codes, distinct = pd.factorize(slots.values)
        return replace(slots, values=rows(self._counters.names(distinct))[codes])

    def counts(self, ids: Sequence[str] | np.ndarray, time: np.datetime64) -> np.ndarray:
        """Some articles' raw counts, by `HALF_LIVES` and kind. It advances."""
        slots = np.zeros((len(ids), 4), np.int32)
        slots[:, ARTICLE] = self._counters.named(ARTICLE, ids, add=False)
        return self._counters.read(slots, self._cutoffs(np.full(len(ids), time)))["counts"][:, ARTICLE]

    def read_next(self, requests: Impressions) -> np.ndarray:
        """The signals of candidates that nobody has chosen, for readers whose histories are whole. It advances."""
        return self._read(replace(requests, negatives_drawn=False), True, whole_histories=True)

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

    def emptied(self) -> Self:
        """A state like this one that has seen nothing."""
        state = type(self)(self.delay, self.context, self.NAMES)
        state.counts_repeats = self.counts_repeats
        return state

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes one file into `folder`. It holds the ids of recent readers."""
        self._sweep()
        clock = {"delay": self._delay, "since": self._since, "until": self._until, "last_seen": self._last_seen}
        facts = {"context": self.context, "NAMES": self.NAMES, "counts_repeats": self.counts_repeats}
        storage.write(Path(folder), clock, facts, self._counters, self._successors, self._visits)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Reads what `save` wrote. Nothing is unpickled."""
        state = cls()
        clock, facts, state._counters, state._successors, state._visits = storage.read(Path(folder))
        vars(state).update(facts, **{f"_{name}": value for name, value in clock.items()})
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

    def _situations(self, log: Impressions, heads: np.ndarray, add: bool) -> Situations:
        found = situations(log, heads, self._visits, self._counters, self.context, add)
        self._successors.reserve(len(self._counters.table))
        return found

    def _record(self, log: Impressions, shares: np.ndarray, clicks: bool) -> tuple[np.ndarray, np.ndarray]:
        """Stores a block's events. Returns its candidates' slots, and the visit that each impression reads from."""
        slots = self._slots(log, log.candidates.flat(), add=True)
        lone = self._due(log, log.times[-1] if clicks else None)
        heads = self._store([*lone, (log, events.of_lists(log, slots, shares, clicks))])[-len(log) :]
        if log.made_up is not None:
            heads[log.made_up] = self._visits.find(readers(log, log.users[log.made_up]))
        self._last_seen.update(fingerprints(log, self._until))
        return slots, heads

    def _due(self, log: Impressions, end: np.datetime64 | None) -> list[tuple[Impressions, events.Records]]:
        """The log's lone clicks after `until`, up to and including `end`, if there are any."""
        times, until = log.lone_clicks.times, self.until
        start = 0 if until is None else np.searchsorted(times, until, "right")
        if end is None or (stop := np.searchsorted(times, end, "right")) <= start:
            return []
        due = events.lone_clicks(log, slice(start, stop))
        slots = self._slots(due, due.candidates.values, add=True)
        return [(due, events.of_lists(due, slots, np.zeros((len(due), 3)), True))]

    def _store(self, parts: list[tuple[Impressions, events.Records]]) -> np.ndarray:
        """Takes in logs' records, moves the clock to the last, and returns the same reader's visit before each."""
        (visits, names, happened), order = events.merged([records for _, records in parts])
        known, heads = pd.notna(names), np.full(len(visits), NONE)
        of_known = np.flatnonzero(np.repeat(known, visits["size"]))
        heads[order[known]] = self._visits.add(names[known], visits[known], events.as_items(happened)[of_known])
        if len(of_known) and not self.counts_repeats:
            for kind, repeats in zip(("exposure", "clicked"), self._visits.repeats(known.sum()), strict=True):
                happened[kind][of_known[repeats]] = 0
        self._counters.pending.add(happened)
        clicked = np.flatnonzero(happened["clicked"] & (happened["slots"][:, ARTICLE] != BLANK_SLOT))
        if len(clicked) and self.NAMES != COUNTED:
            by_log = zip(parts, np.split(heads, np.cumsum([len(log) for log, _ in parts])), strict=False)
            readers = np.concatenate([self._situations(log, own, add=True).records for (log, _), own in by_log])
            clicks = np.zeros(len(clicked), CLICK)
            clicks["time"], clicks["slot"] = happened["time"][clicked], happened["slots"][clicked, ARTICLE]
            clicks["situation"] = readers[np.repeat(order, visits["size"])[clicked]]
            self._successors.pending.add(clicks)
        self._since = min(self._since, float(visits["time"][0]))
        if visits["time"][-1] > self._until:
            self._until, self._last_seen = float(visits["time"][-1]), set()
        return heads

    def _finish(self, log: Impressions, clicks: bool) -> None:
        """Once a whole log's last impressions are counted, no part is left to bring the clicks that came after them."""
        lone, whole = log.lone_clicks, log.whole
        ended = clicks and len(lone) and micros(lone.times[-1]) > self._until and self.until == whole.times.max()
        if ended and self._last_seen.issuperset(fingerprints(whole, self._until)):
            self._store(self._due(log, lone.times[-1]))
            self._settle()

    def _cutoffs(self, times: np.ndarray) -> np.ndarray:
        """What has been counted cannot be hidden again."""
        return np.maximum(micros(times) - self._delay, np.nextafter(self._counters.table[SITE_SLOT]["updated"], np.inf))

    def _read(self, log: Impressions, clicks: bool, whole_histories: bool) -> np.ndarray:
        signals = np.empty((log.candidates.lengths.sum(), len(self.NAMES)), np.float32)
        for block, rows in blocks(log):
            slots = self._slots(block, block.candidates.flat(), add=False)
            heads = self._visits.find(readers(block, block.users))
            signals[rows] = self._signals(block, history_shares(block), slots, heads, clicks, whole_histories)
        return signals

    def _signals(
        self,
        log: Impressions,
        shares: np.ndarray,
        slots: np.ndarray,
        heads: np.ndarray,
        clicks: bool,
        whole_histories: bool = False,
    ) -> np.ndarray:
        cutoffs, lengths, articles = self._cutoffs(log.times), log.candidates.lengths, slots[:, ARTICLE].copy()
        readings = self._counters.read(slots, np.repeat(cutoffs, lengths))
        signals = np.zeros((len(slots), len(self.NAMES)), np.float32)
        recalls = self._visits.read(heads, cutoffs, lengths, articles)
        signals[:, : len(COUNTED)] = assemble(log, readings, recalls, shares, clicks)
        # Drawn negatives were all clicked lately, so these signals would single out any other candidate as the click.
        if clicks and self.NAMES != COUNTED and not log.negatives_drawn:
            now = self._situations(log, np.full(len(log), NONE) if whole_histories else heads, add=False)
            following = self._successors.read(now.records, cutoffs, lengths, articles)
            signals[:, len(COUNTED) :] = of_successors(
                log, slots, shares[:, ARTICLE] > 0, readings["counts"], now, following
            )
        return signals

    def _settle(self) -> None:
        self._counters.advance(self._until - self._delay)
        self._successors.advance(self._until - self._delay)
        if self._until - self._swept >= SWEEP:
            self._sweep()

    def _sweep(self) -> None:
        """Drops the slots that no later reading can tell from blank ones."""
        self._successors.reserve(len(self._counters.table))
        cutoff = self._until - self._delay if self.until is not None else 0
        used = self._counters.in_use(cutoff) | self._successors.in_use(cutoff)
        renumbered = np.where(used, np.cumsum(used) - 1, BLANK_SLOT).astype(np.int32)
        for part in self._counters, self._successors:
            part.keep(np.flatnonzero(used), renumbered)
        self._visits.expire(cutoff, renumbered)
        self._swept = self._until


def _first(log: Impressions) -> float:
    """The time of a log's first event."""
    return float(micros(np.append(log.lone_clicks.times[:1], log.times.min())).min())


def _spelled(time: float) -> str:
    return f"{np.datetime64(int(time), 'us').astype('datetime64[s]')} UTC"
