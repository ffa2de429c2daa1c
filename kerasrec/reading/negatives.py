"""Candidates for a log of clicks alone, drawn from the articles that were live at the time."""

import numpy as np
from numba import njit

from kerasrec.data.log import UNKNOWN
from kerasrec.data.ragged import Ragged
from kerasrec.reading.options import ReadOptions

REMEMBERED = 500
"""None of a reader's latest clicks, up to this many, is drawn as a negative for them."""


def draw_candidates(
    times: np.ndarray, clicked: np.ndarray, read: Ragged, published: np.ndarray, options: ReadOptions
) -> tuple[Ragged, np.ndarray]:
    """Gives each click a list of candidates: its own article and, drawn evenly, others that were live at the time.

    Args:
        times: When each click happened, in order.
        clicked: Each click's article.
        read: For each click, the articles that its reader has clicked so far.
        published: When each article was published.
        options: How many to draw, and how long an article stays live after it is published or clicked.

    Returns:
        The lists in catalogue order, so that a place says nothing about the click, and a label beside each value.
        A click with nothing to draw from is alone in its list. A list depends on no later click.
    """
    dated, known = np.flatnonzero(~np.isnat(published)), clicked != UNKNOWN
    moments = np.r_[published[dated], times[known]].view(np.int64)
    order = np.argsort(moments, kind="stable")
    activity = moments[order], np.r_[dated, clicked[known]].astype(np.int32)[order]
    read, window = read.last(REMEMBERED), round(options.live_hours * 3600e6)
    clicks, histories = (times.view(np.int64), clicked), (read.values, read.starts, read.stops)
    values, lengths = _draw(clicks, histories, activity, window, options.drawn_negatives, len(published))
    return Ragged.from_lengths(values, lengths), values == np.repeat(clicked, lengths)


@njit(cache=True)
def _draw(
    clicks: tuple, histories: tuple, activity: tuple, window: int, wanted: int, size: int
) -> tuple[np.ndarray, np.ndarray]:
    (times, clicked), (read, starts, stops), (moments, active) = clicks, histories, activity
    values, lengths = np.empty(len(times) * (min(wanted, size) + 1), np.int32), np.empty(len(times), np.int64)
    # An article is in the first `live` places of the pool while the window holds some of its activity.
    pool, places, counts = np.empty(size, np.int32), np.empty(size, np.int32), np.zeros(size, np.int32)
    barred = np.full(size, -1)  # the latest click for which an article cannot be drawn
    live = entered = left = used = 0
    for click in range(len(times)):
        while entered < len(moments) and moments[entered] < times[click]:
            article, entered = active[entered], entered + 1
            counts[article] += 1
            if counts[article] == 1:
                pool[live], places[article], live = article, live, live + 1
        while left < entered and moments[left] + window < times[click]:
            article, left = active[left], left + 1
            counts[article] -= 1
            if counts[article] == 0:
                live -= 1
                pool[places[article]], places[pool[live]] = pool[live], places[article]
        free = live
        for place in range(starts[click], stops[click] + 1):
            article = read[place] if place < stops[click] else clicked[click]
            if article != UNKNOWN and barred[article] != click:
                barred[article], free = click, free - (counts[article] > 0)
        first, seed = used, _mixed(_mixed(np.uint64(times[click])) + np.uint64(clicked[click] + 1))
        values[used], used = clicked[click], used + 1
        while used - first <= min(wanted, free):
            seed = _mixed(seed)
            article = pool[((seed >> np.uint64(32)) * np.uint64(live)) >> np.uint64(32)]
            if barred[article] != click:
                barred[article], place, used = click, used, used + 1
                while place > first and values[place - 1] > article:
                    values[place], place = values[place - 1], place - 1
                values[place] = article
        lengths[click] = used - first
    return values[:used], lengths


@njit(cache=True)
def _mixed(number: np.uint64) -> np.uint64:
    """SplitMix64. Unlike a generator that runs through the log, it costs nothing to seed for each click."""
    number += np.uint64(0x9E3779B97F4A7C15)
    number = (number ^ (number >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    number = (number ^ (number >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return number ^ (number >> np.uint64(31))
