"""Scores models for a report."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasrec.data.dataset import Dataset
from kerasrec.data.log import Impressions
from kerasrec.evaluation.scoring import MODES, score
from kerasrec.models.ranker import Ranker
from kerasrec.report import Scored, build_report, example_rankings, write_report
from kerasrec.training.folder import RunFolder

if TYPE_CHECKING:
    from kerasrec.training.run import Outcome

START = "starting model"


def scored(name: str, model: Ranker, impressions: Impressions) -> list[Scored]:
    """A report's entries for a model: one, or one for each mode if it reads signals."""
    modes: dict[bool, Any] = MODES if model.signals else {True: None}
    return [
        Scored(name, score(model, impressions, replay_clicks=clicks, progress=True), mode)
        for clicks, mode in modes.items()
    ]


def with_overlaps(impressions: Impressions, ends: Mapping[str, np.datetime64 | None]) -> Impressions:
    """The log with a note for each model that may have been trained on some of it, by the end of its training log."""
    notes = [
        f"{count:,} of these impressions are no later than the training log of {name}. If it was trained on them, its "
        "figures are too high. --since leaves them out."
        for name, end in ends.items()
        if end is not None and (count := int((impressions.times <= end).sum()))
    ]
    return replace(impressions, notes=(*impressions.notes, *notes))


def report_on(
    entries: Sequence[Scored],
    impressions: Impressions,
    earlier: Impressions | None,
    name: str,
    split: str | None,
    folder: str | Path | None,
    **options: Any,
) -> dict[str, Any]:
    """The report on `entries`, which is also written to `folder` if there is one."""
    report = build_report(impressions, entries, earlier, name=name, split=split, **options)
    if folder:
        page = write_report(report, folder, example_rankings(impressions, entries[0]))
        logging.getLogger("kerasrec").info(f"Wrote {page}")
    return report


def report_on_run(outcome: Outcome, start: Ranker | None, data: Dataset, folder: RunFolder | None) -> dict[str, Any]:
    """The trained model beside its own start, on `dev` or else on the held-out part."""
    model, dev, signals = outcome.model, None if data.single else data.dev, outcome.model.signals
    if dev and dev.clicked is not None:
        judged, earlier, split = dev, data.split("train"), "dev"
    elif outcome.validation:
        note = "There is no labelled dev split. These impressions chose the best epoch, so the figures are optimistic."
        judged = replace(outcome.validation, notes=(*outcome.validation.notes, note))
        earlier, split = outcome.fitted, "held-out part"
    else:
        logging.getLogger("kerasrec").info("There is no dev split and nothing was held out, so there is no report.")
        if folder:
            folder.save_json("metrics.json", {})
            (folder.path / "report.html").unlink(missing_ok=True)  # it would describe a run that was replaced
        return {}
    if signals and not signals.accepts(judged):
        model.signals = outcome.fitted_signals
    entries = scored(model.name, model, judged)
    if outcome.start_weights:  # a server would have fed both the same events, so only the weights are compared
        weights = model.get_weights()
        model.set_weights(outcome.start_weights)
        before = scored(START, model, judged) if outcome.best_epoch else entries
        entries = [*entries, *(replace(entry, name=START, is_start=True) for entry in before)]
        model.set_weights(weights)
    model.signals = signals
    entries[0] = replace(entries[0], history=outcome.history, best_epoch=outcome.best_epoch)
    judged = with_overlaps(judged, {f"the {START}": start.trained_until} if start else {})
    return report_on(entries, judged, earlier, data.name, split, folder.path if folder else None)
