"""A few rankings to read, with their titles. They go on the page and never into `metrics.json`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.evaluation.metrics import impression_metrics, ranks
from kerasrec.report.scored import Scored

SHOWN_HISTORY = 3
SHOWN_TOP = 5


class Headline(NamedTuple):
    title: str
    category: str


class Placed(NamedTuple):
    rank: int
    article: Headline
    clicked: bool


@dataclass(frozen=True)
class Example:
    """One impression as a model ranked it."""

    ranker: str
    impression: str
    candidates: int
    history: list[Headline]
    """The reader's latest clicks, newest first."""
    ranking: list[Placed]
    """The top of the ranking, and then the highest clicks below it."""


def example_rankings(impressions: Impressions, model: Scored, count: int = 4, seed: int = 0) -> list[Example]:
    """Impressions drawn at random, however well the model ranked them. Those with a history are drawn first."""
    measurable = np.flatnonzero(~np.isnan(impression_metrics(model.scores, impressions.labels)["auc"]))
    rows = np.random.default_rng(seed).permutation(measurable)
    rows = rows[np.argsort(impressions.histories.lengths[rows] == 0, kind="stable")[:count]]
    offsets = np.concatenate([[0], np.cumsum(impressions.candidates.lengths)])
    return [
        _example(impressions.take(slice(row, row + 1)), model, model.scores[offsets[row] : offsets[row + 1]])
        for row in np.sort(rows)
    ]


def _example(impression: Impressions, model: Scored, scores: np.ndarray) -> Example:
    articles, candidates, clicked = impression.articles, impression.candidates[0], impression.labels[0]
    rank = ranks(scores, impression.candidates)
    top, rest = np.split(np.argsort(rank), [SHOWN_TOP])
    shown = [*top, *rest[clicked[rest]][:SHOWN_TOP]]
    history = [_headline(articles, row) for row in impression.histories.last(SHOWN_HISTORY)[0][::-1]]
    ranking = [Placed(int(rank[item]), _headline(articles, candidates[item]), bool(clicked[item])) for item in shown]
    return Example(model.label, impression.ids[0], len(candidates), history, ranking)


def _headline(articles: Articles, row: int) -> Headline:
    if row == UNKNOWN:
        return Headline("(not in the articles table)", "")
    return Headline(articles.titles[row] or articles.ids[row], articles.categories[row])
