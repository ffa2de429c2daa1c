"""The words and number formats that the terminal table and the page share."""

from collections.abc import Mapping, Sequence
from typing import Any

from kerasrec.report.bootstrap import Estimate, direction

ABSENT = "n/a"


def heading(metric: str) -> str:
    return metric.upper() if metric in ("auc", "mrr") else metric.replace("ndcg@", "nDCG@")


def points(value: float | None, signed: bool = False) -> str:
    """A fraction times 100, as the field prints its metrics."""
    return ABSENT if value is None else f"{100 * value:{'+' if signed else ''}z.1f}"


def bits(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}"


def interval(measured: Estimate, signed: bool = False) -> str:
    ends = measured["low"], measured["high"]
    return ABSENT if None in ends else " to ".join(points(end, signed) for end in ends)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def extent(report: Mapping[str, Any]) -> str:
    """How much data the figures rest on."""
    text = f"{counted(report['impressions'], 'impression')} from {counted(report['dataset']['readers'], 'reader')}"
    return text + (f" ({report['skipped']:,} more skipped for having one class)" if report["skipped"] else "")


def verdict(subject: str, gaps: Mapping[str, Estimate], best: str, metric: str = "AUC") -> str:
    """One sentence on a model, from its difference in `metric` to each baseline. `best` names the best baseline."""
    gap = gaps[best]
    figure = f"{points(gap['value'], signed=True)} {metric} points against {best}"
    if gap["low"] is None:
        return f"There are too few readers to tell whether {subject} beats the baselines ({figure})."
    clauses = []
    for side, verb in ((1, "beats"), (0, "cannot be told apart from"), (-1, "loses to")):
        if names := [name for name, difference in gaps.items() if direction(difference) == side]:
            whole = "every baseline" if side else "the baselines"
            clauses.append(f"{verb} {whole if len(names) == len(gaps) else _listed(names, ' and ')}")
    last = ", but " if clauses[0].startswith("beats") else ", and "
    return f"{subject} {_listed(clauses, last)} ({figure}, 95% interval {interval(gap, signed=True)})."


def subject(name: str, among: int) -> str:
    return name + (f", the best of the {among} compared," if among > 1 else "")


def lists_verdict(name: str, among: int, gaps: Mapping[str, Estimate], best: str, reads_signals: bool) -> str:
    """The verdict on the next click, and what to do unless the lists beat every baseline."""
    sentence = f"Recommending from the whole catalogue, {verdict(subject(name, among), gaps, best, 'hit rate')}"
    sides = {direction(gap) for gap in gaps.values()}
    remedy = "train on more or later clicks" if reads_signals else "train live_ranker or add --live"
    if -1 in sides:
        return f"{sentence} Its lists are worse than a simple rule's: serve most_read for now, and {remedy}."
    if 0 in sides and gaps[best]["low"] is not None:
        return f"{sentence} Raise --questions to tell them apart, or {remedy}."
    return sentence


def added(gap: Estimate, best_epoch: int | None) -> str:
    """One sentence on a model's difference in AUC to its own start."""
    if best_epoch == 0:
        return "It kept epoch 0, so it is its starting model, and training on the clicks added nothing."
    ends = "" if gap["low"] is None else f" (95% interval {interval(gap, signed=True)})"
    return f"Training on the clicks added {points(gap['value'], signed=True)} AUC points to its starting model{ends}."


def _listed(parts: Sequence[str], last: str) -> str:
    return last.join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
