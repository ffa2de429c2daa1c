"""Baselines that count clicks. They share no code with the models' signals, so that each checks the other.

An article's *heat* is the base-2 logarithm of the sum of `2 ** (time / half-life)` over its clicks. It orders articles
as their decayed counts do, and never has to be decayed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numba import njit

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.evaluation.metrics import impression_metrics
from kerasrec.evaluation.past import Past
from kerasrec.evaluation.questions import K, Listed, Questions, reciprocal_ranks

MOST_READ, NEWEST, READ_NEXT = "most read", "newest", "most read + read next"
HALF_LIVES = (60, 30, 180, 15, 360, 5, 1440)
"""In minutes. Here and below, the first is taken where the validation part cannot tell them apart."""
NEXT_HALF_LIVES = (360, 30)
WEIGHTS = (1, 0.5, 2, 0.25, 4, 0.1, 10)
_VALIDATION_CLICKS, _VALIDATION_IMPRESSIONS = 2000, 5000
_FOLLOWERS = 2000  # the latest clicks that came after an article
_LEADERS = 100  # the most read articles, which compete with those
_MINUTE = np.timedelta64(1, "m")


@dataclass(frozen=True)
class _Asked:
    times: np.ndarray
    read: Ragged
    available: np.ndarray
    """From when each article may be listed."""


def list_baselines(questions: Questions) -> list[Listed]:
    """Most read, newest, and most read plus what the readers of the last article read next."""
    past, clicks = questions.past, questions.clicks
    places = past.validation_clicks(min(max(len(questions), 100), _VALIDATION_CLICKS))
    trial = _Asked(past.times[places], past.read.take(places), np.full(past.size, past.times[0]))
    elsewhere = np.full(past.size - len(past.available), np.datetime64("NaT", "us"))
    asked, followers = _Asked(clicks.times, clicks.histories, np.r_[past.available, elsewhere]), _Followers(past)

    def merit(lists: np.ndarray) -> float:
        ranks = reciprocal_ranks(lists, past.articles[places])
        return np.sum(ranks + (ranks > 0))

    half_life = max(HALF_LIVES, key=lambda minutes: merit(_most_read(past, trial, minutes)))
    mixes = list(product(NEXT_HALF_LIVES, WEIGHTS))
    mix = mixes[int(np.argmax([merit(lists) for lists in _read_next(followers, trial, half_life, mixes)]))]
    chosen = {"half_life_minutes": half_life, "next_half_life_minutes": mix[0], "next_weight": mix[1]}
    return [
        Listed(MOST_READ, _most_read(past, asked, half_life), {"half_life_minutes": half_life}),
        Listed(READ_NEXT, _read_next(followers, asked, half_life, [mix])[0], chosen),
        Listed(NEWEST, _newest(past, asked)),
    ]


def popularity(past: Past, impressions: Impressions) -> tuple[np.ndarray, int]:
    """The heat of each candidate, and the half-life in minutes, which has the best AUC on the validation part."""
    trial = past.validation_impressions(_VALIDATION_IMPRESSIONS)

    def merit(minutes: int) -> float:
        return np.nansum(impression_metrics(_heat(past, trial, minutes), trial.labels)["auc"]) if trial else 0

    half_life = max(HALF_LIVES, key=merit)
    heat = _heat(past, impressions, half_life)
    coldest = heat.min(initial=0, where=np.isfinite(heat)) - 1  # a user's metric may refuse `-inf`
    return np.maximum(heat, coldest), half_life


def _heat(past: Past, log: Impressions, half_life: float) -> np.ndarray:
    known, lists = past.known(log.times), Ragged.from_lengths(log.candidates.flat(), log.candidates.lengths)
    shown = np.argsort(known, kind="stable"), known, lists.values, lists.starts, lists.stops
    return _walk(past.articles, _halvings(past, past.times, half_life), past.size, *shown)


@njit(cache=True)
def _walk(
    clicked: np.ndarray,
    halvings: np.ndarray,
    size: int,
    order: np.ndarray,
    known: np.ndarray,
    candidates: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> np.ndarray:
    heat, found, counted = np.full(size + 1, -np.inf), np.empty(len(candidates)), 0
    for row in order:
        while counted < known[row]:
            heat[clicked[counted]] = np.logaddexp2(heat[clicked[counted]], halvings[counted])
            counted += 1
        for place in range(starts[row], stops[row]):
            found[place] = heat[candidates[place]]
    return found


def _halvings(past: Past, times: np.ndarray, half_life: float) -> np.ndarray:
    return (times - past.start) / _MINUTE / half_life


def _hottest(past: Past, asked: _Asked, half_life: float, count: int) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """For each question: the `count` hottest articles that it allows, every article's heat, and that of all clicks."""
    heat, total, counted = np.full(past.size, -np.inf), -np.inf, 0
    leaders, kept = np.zeros(0, np.int32), 2 * count + asked.read.lengths.max(initial=0)
    for question, known in enumerate(past.known(asked.times)):
        if known > counted:  # heat only rises, so a leader is one already or has just been clicked
            articles, halvings = past.articles[counted:known], _halvings(past, past.times[counted:known], half_life)
            np.logaddexp2.at(heat, articles, halvings)
            total, counted = np.logaddexp2.reduce(halvings, initial=total), known
            leaders = np.union1d(leaders, articles)
            leaders = leaders[np.argsort(-heat[leaders], kind="stable")[:kept]]
        yield _allowed(asked, question, leaders)[:count], heat, total


def _allowed(asked: _Asked, question: int, articles: np.ndarray) -> np.ndarray:
    return articles[(asked.available[articles] <= asked.times[question]) & ~np.isin(articles, asked.read[question])]


def _most_read(past: Past, asked: _Asked, half_life: float) -> np.ndarray:
    return Ragged.from_rows(leaders for leaders, *_ in _hottest(past, asked, half_life, K)).padded(K, UNKNOWN)


def _newest(past: Past, asked: _Asked) -> np.ndarray:
    order = np.argsort(past.available, kind="stable")
    stops = np.searchsorted(past.available[order], asked.times, "right")
    latest = Ragged(order, np.maximum(stops - K - asked.read.lengths, 0), stops)
    return Ragged.from_rows(_allowed(asked, n, latest[n][::-1])[:K] for n in range(len(stops))).padded(K, UNKNOWN)


class _Followers:
    """For each article, the clicks that came right after it in a reader's history."""

    def __init__(self, past: Past) -> None:
        places = np.flatnonzero(past.read.lengths)
        self.past = past
        self._keys = np.sort(past.read.values[past.read.stops[places] - 1].astype(np.int64) << 32 | places)

    def of(self, read: np.ndarray, known: int) -> np.ndarray:
        """The places of the latest among the first `known` clicks that followed the last article of `read`."""
        if not len(read):
            return np.zeros(0, np.int64)
        start, stop = np.searchsorted(self._keys, [int(read[-1]) << 32, int(read[-1]) << 32 | int(known)])
        return self._keys[start:stop][-_FOLLOWERS:] & (2**32 - 1)


def _read_next(followers: _Followers, asked: _Asked, half_life: float, mixes: list[tuple[int, float]]) -> np.ndarray:
    """`(mixes, questions, K)`, by an article's share of all clicks plus a weight times its share of the followers."""
    past, lists = followers.past, np.full((len(mixes), len(asked.times), K), UNKNOWN)
    half_lives, weights = np.array(mixes).T
    known = past.known(asked.times)
    for question, (leaders, heat, total) in enumerate(_hottest(past, asked, half_life, _LEADERS)):
        places = followers.of(asked.read[question], known[question])
        articles, codes = np.unique(np.r_[past.articles[places], leaders], return_inverse=True)
        ages = (asked.times[question] - past.delay - past.times[places]) / _MINUTE
        counts = {
            minutes: np.bincount(codes[: len(places)], np.exp2(-ages / minutes), len(articles))
            for minutes in set(half_lives)
        }
        after = np.array([counts[minutes] for minutes in half_lives])
        scores = np.exp2(heat[articles] - total) + weights[:, None] * after / (after.sum(axis=1, keepdims=True) + 1)
        allowed = _allowed(asked, question, articles)
        best = np.argsort(-scores[:, np.searchsorted(articles, allowed)], kind="stable")[:, :K]
        lists[:, question, : best.shape[1]] = allowed[best]
    return lists
