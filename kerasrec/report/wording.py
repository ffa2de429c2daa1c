"""The words and number formats that the terminal table and the page share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kerasrec.report.bootstrap import Estimate, direction

ABSENT = "n/a"
NO_MEASURE = "AUC against drawn negatives, which no reader saw, is no measure of real lists."
FAVOURS = "A replay favours what the site showed at the time, since readers could only click on what they saw."
LIST_HEADINGS = {"hit_rate": "Hit rate@10", "mrr": "MRR@10"}


def heading(metric: str) -> str:
    return metric.upper() if metric in ("auc", "mrr") else metric.replace("ndcg@", "nDCG@")


def points(value: float | None, signed: bool = False) -> str:
    """A fraction times 100, as the field prints its metrics."""
    return ABSENT if value is None else f"{100 * value:{'+' if signed else ''}z.1f}"


def bits(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}"


def hours(value: float | None) -> str:
    return ABSENT if value is None else f"{value:,.1f}"


def duration(minutes: float) -> str:
    number, unit = (minutes / 60, "hour") if minutes >= 60 else (minutes, "minute")
    return f"{number:g} {unit}{'s' * (number != 1)}"


def period(times: np.ndarray) -> dict[str, str]:
    return dict(zip(("start", "end"), np.datetime_as_string([times.min(), times.max()], "s").tolist(), strict=True))


def days(part: Mapping[str, Any]) -> str:
    """The dates of a result of `period`."""
    return " to ".join(dict.fromkeys([part["start"][:10], part["end"][:10]]))


def half_life(ranker: Mapping[str, Any]) -> str:
    return duration(ranker["settings"]["half_life_minutes"])


def interval(measured: Estimate, signed: bool = False) -> str:
    ends = measured["low"], measured["high"]
    return ABSENT if None in ends else " to ".join(points(end, signed) for end in ends)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def extent(report: Mapping[str, Any]) -> str:
    """How much data the figures rest on."""
    text = f"{counted(report['impressions'], 'impression')} from {counted(report['dataset']['readers'], 'reader')}"
    return text + (f" ({report['skipped']:,} more skipped for having one class)" if report["skipped"] else "")


def asked(task: Mapping[str, Any]) -> str:
    """The same for the next click."""
    sample = f"{task['questions']:,} of " * (task["questions"] < task["clicks"])
    return f"{sample}{counted(task['clicks'], 'click')}, from {counted(task['readers'], 'reader')}"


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


def of_both(ranking: str, lists: str | None, negatives_drawn: bool) -> str:
    """A report's verdict, with a line for each task."""
    if negatives_drawn:
        return "\n".join(filter(None, [lists, f"Among drawn candidates, {ranking} {NO_MEASURE}"]))
    return f"Ranking the lists that were shown, {ranking}\n{lists}" if lists else ranking


def added(gap: Estimate, best_epoch: int | None) -> str:
    """One sentence on a model's difference in AUC to its own start."""
    if best_epoch == 0:
        return "It kept epoch 0, so it is its starting model, and training on the clicks added nothing."
    ends = "" if gap["low"] is None else f" (95% interval {interval(gap, signed=True)})"
    return f"Training on the clicks added {points(gap['value'], signed=True)} AUC points to its starting model{ends}."


def _listed(parts: Sequence[str], last: str) -> str:
    return last.join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
