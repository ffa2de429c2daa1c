"""Measures rankers' lists against the clicks that came next."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from kerasrec.data.log import UNKNOWN
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.counting import MOST_READ, list_baselines
from kerasrec.evaluation.questions import K, Listed, Questions, reciprocal_ranks
from kerasrec.report import wording
from kerasrec.report.bootstrap import Bootstrap, Estimate, estimate
from kerasrec.report.scored import named_apart

METRICS = ("hit_rate", "mrr")
_HOUR = np.timedelta64(1, "h")


def measure_lists(questions: Questions, models: Sequence[Listed], seed: int = 0) -> dict[str, Any]:
    """Compares the lists of `models` with each other and with the baselines'. `docs/report.md` lists the keys."""
    if not models:
        raise KerasrecError("Give the lists of at least one ranker.")
    baselines = list_baselines(questions)
    models = named_apart(models, taken={baseline.label for baseline in baselines})
    lists = {ranker.label: _checked(ranker, questions) for ranker in [*models, *baselines]}
    ranks = {label: reciprocal_ranks(rows, questions.answers) for label, rows in lists.items()}
    bootstrap = Bootstrap(questions.clicks.users, np.ones(len(questions), bool), seed)

    def means(values: np.ndarray, hits: np.ndarray, members: np.ndarray | None) -> dict[str, Estimate]:
        return {name: estimate(bootstrap.means(x, members)) for name, x in zip(METRICS, (hits, values), strict=True)}

    def figures(label: str, members: np.ndarray | None = None) -> dict[str, Estimate]:
        return means(ranks[label], np.sign(ranks[label]), members)

    def difference(first: Listed, second: Listed) -> dict[str, Estimate]:
        mine, theirs = ranks[first.label], ranks[second.label]
        return means(mine - theirs, np.sign(mine) - np.sign(theirs), None)

    leader, best = (max(group, key=lambda x: np.count_nonzero(ranks[x.label])) for group in (models, baselines))
    gaps = {baseline.label: difference(leader, baseline)["hit_rate"] for baseline in baselines}
    first, known = questions.begin_visits(), questions.clicks.histories.lengths > 0
    slices = {
        ("click", "first of a visit"): first,
        ("click", "later in a visit"): ~first,
        ("reader", "known"): known,
        ("reader", "stranger"): ~known,
    }
    return {
        **{name: value["value"] for name, value in figures(models[0].label).items()},
        "k": K,
        "questions": len(questions),
        "clicks": len(questions.every),
        "readers": bootstrap.readers,
        **wording.period(questions.every.times),
        "answerable": float(questions.answerable().mean()),
        "undated": float(np.isnat(questions.log.articles.published).mean()),
        "delay_minutes": float(questions.past.delay / np.timedelta64(1, "m")),
        "verdict": wording.lists_verdict(leader.label, len(models), gaps, best.label, leader.reads_signals),
        "best_baseline": best.label,
        "rankers": [
            {"label": ranker.label, "name": ranker.name, "baseline": ranker in baselines, "settings": ranker.settings}
            | figures(ranker.label)
            | _shown(questions, lists[ranker.label], lists[MOST_READ])
            for ranker in [*models, *baselines]
        ],
        "differences": [
            {"ranker": first.label, "against": second.label, **difference(first, second)}
            for first, second in [*((model, best) for model in models), *combinations(models, 2)]
        ],
        "slices": [
            {"group": group, "name": name, "questions": int(members.sum())}
            | {"rankers": {label: figures(label, members) for label in lists}}
            for (group, name), members in slices.items()
            if members.any()
        ],
    }


def _checked(ranker: Listed, questions: Questions) -> np.ndarray:
    lists, size = np.asarray(ranker.lists), len(questions.log.articles)
    if lists.shape != (len(questions), K) or lists.dtype.kind != "i" or not ((lists >= -1) & (lists < size)).all():
        raise KerasrecError(
            f"The lists of {ranker.name} must have the shape {len(questions), K}, and hold rows of the log's "
            f"{size:,} articles or -1. They have the shape {lists.shape} and the type {lists.dtype}."
        )
    return lists


def _shown(questions: Questions, lists: np.ndarray, most_read: np.ndarray) -> dict[str, Any]:
    """What the lists hold. An article whose first mention is in a history without times has no known age."""
    filled, clicked = lists != UNKNOWN, np.unique(questions.every.candidates.values)
    appeared = questions.past.appeared[lists]
    hours = ((questions.clicks.times[:, None] - appeared) / _HOUR)[filled]
    shared = (lists[:, :, None] == most_read[:, None]).any(axis=2)[filled]
    dated = hours[appeared[filled] > np.datetime64("1000")]
    return {
        "coverage": float(np.isin(clicked, lists).mean()),
        "median_age_hours": float(np.median(dated)) if len(dated) else None,
        "under_an_hour": float(np.mean(hours < 1)) if len(hours) else None,
        "overlap": float(shared.mean()) if len(shared) else None,
    }
