"""All the clicks that lead up to a log and run through it, for baselines that count them."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from kerasrec.data.clicks import clicks_of
from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged

DELAY = np.timedelta64(10, "m")
VALIDATION_SHARE = 0.1
NEVER = np.datetime64("9999", "us")
_ALWAYS = np.datetime64("0001", "us")
_TICK = np.timedelta64(1, "us")


class Past:
    """The clicks of a labelled log, of the log that it is a part of, and of an earlier one, in time order.

    Articles are numbered as in the log's catalogue. Those that only the earlier log has come after them.

    Args:
        log: The log that is measured.
        earlier: The log before it. Rows that are not strictly earlier are left out.
        delay: A ranker knows of an event once it is older than this.

    Attributes:
        earlier: What is left of that, if the log's own earlier rows do not hold it already.
        own: The clicks of `log.whole`.
        times, articles, read: For each click, its time, its article, and what its reader had read before.
    """

    def __init__(self, log: Impressions, earlier: Impressions | None = None, delay: np.timedelta64 = DELAY) -> None:
        self.log, self.delay, self.start = log, np.timedelta64(delay, "us"), log.times.min()
        self.own, self.earlier = clicks_of(log.whole), _apart(earlier, log.whole)
        self.size, self._numbers = len(log.articles), np.zeros(0, np.int32)
        self.times, self.articles, self.read = self.own.times, self.own.candidates.values, self.own.histories
        if self.earlier:
            self._prepend(clicks_of(self.earlier))

    def known(self, times: np.ndarray) -> np.ndarray:
        """How many of the clicks a ranker knows at each time."""
        return np.searchsorted(self.times, times - self.delay)

    def validation_clicks(self, count: int) -> np.ndarray:
        """The places of up to `count` of the last clicks before the log, on which a baseline's settings are chosen."""
        return _from_the_end(int(np.searchsorted(self.times, self.start)), count)

    def validation_impressions(self, count: int) -> Impressions | None:
        """The same for impressions, with the labels that they had when the log began."""
        own = self.log.whole.times.min() < self.start
        if not (source := self.log.whole if own else self.earlier):
            return None
        rows = np.flatnonzero(source.times < self.start)
        rows = rows[np.argsort(source.times[rows], kind="stable")]
        part = source.take(rows[_from_the_end(len(rows), count)]).labelled_at(self.start)
        return part if own else replace(part, candidates=self._renumbered(part.candidates))

    @cached_property
    def appeared(self) -> np.ndarray:
        """When each of the log's articles was published. Without a date, when an event first named it, or `NEVER`."""
        published = self.log.articles.published
        if not np.isnat(published).any():
            return published
        first = np.full(self.size + 1, NEVER)  # the last takes `UNKNOWN`
        first[: len(published)] = _first_mentions(self.log.whole)
        if self.earlier:
            np.minimum.at(first, self._numbers[:-1], _first_mentions(self.earlier))
        return np.where(np.isnat(published), first[: len(published)], published)

    @cached_property
    def available(self) -> np.ndarray:
        """From when each of the log's articles may be listed. The first mention of an undated one is an event too."""
        return np.where(np.isnat(self.log.articles.published), self.appeared + self.delay + _TICK, self.appeared)

    def _prepend(self, clicks: Impressions) -> None:
        codes, ids = pd.factorize(np.r_[self.log.articles.ids, clicks.articles.ids])
        self._numbers, self.size = np.append(codes[self.size :], UNKNOWN).astype(np.int32), len(ids)
        clicks = clicks.take(np.flatnonzero(clicks.times < self.log.whole.times.min()))
        before, after = self._renumbered(clicks.histories), self.read
        shift = len(before.values)
        bounds = np.r_[before.starts, after.starts + shift], np.r_[before.stops, after.stops + shift]
        self.read = Ragged(np.r_[before.values, after.values], *bounds)
        self.times = np.r_[clicks.times, self.times]
        self.articles = np.r_[self._numbers[clicks.candidates.flat()], self.articles]

    def _renumbered(self, lists: Ragged) -> Ragged:
        return replace(lists, values=self._numbers[lists.values])


def _apart(earlier: Impressions | None, whole: Impressions) -> Impressions | None:
    if not earlier or earlier.whole is whole or earlier.clicked is None:
        return None
    start = whole.times.min()
    part = earlier.take(np.flatnonzero(earlier.times < start)).labelled_at(start)
    return replace(part, lone_clicks=part.lone_clicks.before(start)) or None


def _from_the_end(size: int, count: int) -> np.ndarray:
    """Up to `count` places, evenly spread over the last `VALIDATION_SHARE` of `size`."""
    last = np.arange(int(size * (1 - VALIDATION_SHARE)), size)
    return last[:: max(-(-len(last) // count), 1)]


def _first_mentions(log: Impressions) -> np.ndarray:
    """A click in a history that has no time was before the log."""
    first = np.full(len(log.articles) + 1, NEVER).view(np.int64)

    def mention(articles: np.ndarray, times: np.ndarray) -> None:
        np.minimum.at(first, articles, np.where(np.isnat(times), _ALWAYS, times).view(np.int64))

    mention(log.lone_clicks.articles, log.lone_clicks.times)
    if log.format != "events":  # whose histories are made of its own clicks
        mention(log.histories.values, np.array(_ALWAYS) if log.history_times is None else log.history_times)
    for part in log.chunks():
        owners = part.candidates.owners()
        real = part.labels.flat() if log.negatives_drawn else np.ones(len(owners), bool)
        real = real if part.made_up is None else real & ~part.made_up[owners]
        mention(part.candidates.flat()[real], part.times[owners[real]])
    return first[:-1].view("datetime64[us]")
