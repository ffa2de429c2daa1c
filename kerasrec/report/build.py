"""Measures models and baselines on one log, and gathers the results in a dictionary that is ready for JSON."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation import counting
from kerasrec.evaluation.metrics import Measures, checked_scores, impression_metrics, summarize
from kerasrec.evaluation.past import Past
from kerasrec.evaluation.questions import Listed, Questions
from kerasrec.report import wording
from kerasrec.report.bootstrap import RESAMPLES, Bootstrap, Estimate, estimate
from kerasrec.report.lists import measure_lists
from kerasrec.report.scored import Scored, named_apart
from kerasrec.report.slices import slices
from kerasrec.report.variety import variety
from kerasrec.signals.baselines import category_affinity, popularity

SIMULATED = "This data is simulated. The figures show that the software works, not how it would do with real readers."
NEGATIVES_DRAWN = "The log holds clicks alone, so the other candidates were drawn, and no reader was shown these lists."


def build_report(
    impressions: Impressions,
    models: Sequence[Scored],
    earlier: Impressions | None = None,
    *,
    name: str = "click log",
    split: str | None = None,
    k: int = 5,
    seed: int = 0,
    measures: Measures | None = None,
    questions: Questions | None = None,
    lists: Sequence[Listed] = (),
) -> dict[str, Any]:
    """Compares `models` with each other and with the baselines. `docs/report.md` lists the keys of the result.

    The result holds no title and no id of an article or a reader.

    Args:
        impressions: The labelled log that the models scored.
        models: At least one. The top level of the result holds the metrics of the first.
        earlier: The log before this one, from which the baselines start counting and by which "seen" is judged.
        name: What to call the data set.
        split: What to call this part of it.
        k: The length of the lists whose diversity, coverage and novelty are measured.
        seed: Fixes the bootstrap, and how ties are broken in those lists.
        measures: Other cutoffs, and metrics of your own.
        questions: Clicks of this log, or of one that begins with it, for the next-click task.
        lists: Each ranker's answers to them.
    """
    if not models or k < 1:
        raise KerasrecError("A report needs at least one model, and k of at least 1.")
    if lists and not questions:
        raise KerasrecError("`lists` need the `questions` that they answer.")
    labels = impressions.labels
    next_click = measure_lists(questions, lists, seed) if questions else None
    baselines = _baselines(impressions, earlier, questions.past if questions else Past(impressions, earlier))
    models = named_apart(models, taken={baseline.label for baseline in baselines})
    rankers = [*models, *baselines]
    measured = {ranker.label: impression_metrics(ranker.scores, labels, measures) for ranker in rankers}
    headline = summarize(measured[models[0].label])
    scored = ~np.isnan(measured[models[0].label]["auc"])
    bootstrap = Bootstrap(impressions.users, scored, seed)
    means = {
        ranker: {metric: bootstrap.means(values) for metric, values in metrics.items()}
        for ranker, metrics in measured.items()
    }

    def difference(first: Scored, second: Scored) -> dict[str, Estimate]:
        return {
            metric: estimate(means[first.label][metric] - means[second.label][metric]) for metric in means[first.label]
        }

    trained = [model for model in models if not model.is_start]
    leader, best = (max(group, key=lambda ranker: means[ranker.label]["auc"][0]) for group in (trained, baselines))
    subject = wording.subject(leader.name + (f" with {leader.mode}" if leader.mode else ""), len(trained))
    varieties = variety(impressions, [checked_scores(ranker.scores, labels) for ranker in rankers], k, seed)
    start = next((model for model in models if model.is_start and model.mode == leader.mode), None)
    gaps = {other.name: difference(leader, other)["auc"] for other in baselines}
    conclusion = wording.verdict(subject, gaps, best.name)
    conclusion += f" {wording.added(difference(leader, start)['auc'], models[0].best_epoch)}" if start else ""
    return {
        **headline,
        "metrics": list(means[leader.label]),
        "verdict": wording.of_both(conclusion, (next_click or {}).get("verdict"), impressions.negatives_drawn),
        "next_click": next_click,
        "negatives_drawn": impressions.negatives_drawn,
        "dataset": {"name": name, "split": split, "readers": bootstrap.readers, **_describe(impressions)},
        "notes": _notes(impressions),
        "best_baseline": best.label,
        "rankers": [
            {"label": ranker.label, "name": ranker.name, "mode": ranker.mode, "baseline": ranker in baselines}
            | {metric: estimate(values) for metric, values in means[ranker.label].items()}
            | spread
            | {"learning_curve": _curve(ranker.history), "best_epoch": ranker.best_epoch and int(ranker.best_epoch)}
            | {"settings": dict(ranker.settings), "validation": _span(ranker.validation) if ranker.validation else None}
            for ranker, spread in zip(rankers, varieties, strict=True)
        ],
        "differences": [
            {"ranker": first.label, "against": second.label, **difference(first, second)}
            for first, second in [*((model, best) for model in models), *combinations(models, 2)]
        ],
        "slices": [
            {"group": part.group, "name": part.name, "impressions": size}
            | {"auc": {key: estimate(bootstrap.means(row["auc"], part.members)) for key, row in measured.items()}}
            for part in slices(impressions, earlier)
            if (size := int((part.members & scored).sum()))
        ],
        "k": k,
        "bootstrap": {"resamples": RESAMPLES, "seed": seed},
    }


def _baselines(impressions: Impressions, earlier: Impressions | None, past: Past) -> list[Scored]:
    heat, half_life = counting.popularity(past, impressions)
    counted = [Scored("popularity", heat, "replayed clicks", settings={"half_life_minutes": half_life})]
    if not impressions.negatives_drawn:  # a rate needs views
        counted.append(Scored("click rate", popularity(impressions, earlier)["click rate"], "replayed clicks"))
    # Metrics average over the orders of tied candidates, so equal scores give a random order's exact expectation.
    equal = np.broadcast_to(np.float32(0), impressions.candidates.lengths.sum())
    return [*counted, Scored("category affinity", category_affinity(impressions)), Scored("random", equal)]


def _describe(impressions: Impressions) -> dict[str, Any]:
    simulated = impressions.format == "simulated"
    return {"format": impressions.format, "simulated": simulated, **wording.period(impressions.times)}


def _span(impressions: Impressions) -> dict[str, Any]:
    return {"impressions": len(impressions), **wording.period(impressions.times)}


def _notes(impressions: Impressions) -> list[str]:
    notes = [SIMULATED] if impressions.format == "simulated" else []
    if impressions.negatives_drawn:
        notes.append(NEGATIVES_DRAWN)
    return [*notes, *impressions.notes]


def _curve(history: Mapping[str, Sequence[float]] | None) -> dict[str, list[float | None]] | None:
    """JSON has no NaN, and a run that diverged ends with one."""
    if not history:
        return None
    return {key: [float(value) if np.isfinite(value) else None for value in values] for key, values in history.items()}
