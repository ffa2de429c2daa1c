"""Scores models for a report."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kerasrec.data.log import Impressions
from kerasrec.evaluation.scoring import MODES, score
from kerasrec.models.ranker import Ranker
from kerasrec.report import Scored, build_report, example_rankings, write_report


def scored(name: str, model: Ranker, impressions: Impressions) -> list[Scored]:
    """A report's entries for a model: one, or one for each mode if it reads signals."""
    modes: dict[bool, Any] = MODES if model.signals else {True: None}
    return [
        Scored(name, score(model, impressions, replay_clicks=clicks, progress=True), mode)
        for clicks, mode in modes.items()
    ]


def with_overlaps(impressions: Impressions, models: Mapping[str, Ranker]) -> Impressions:
    """The log with a note for each model that may have been trained on some of it."""
    notes = [
        f"{count:,} of these impressions are no later than the training log of {name}. If it was trained on them, its "
        "figures are too high. --since leaves them out."
        for name, model in models.items()
        if model.seen_until is not None and (count := int((impressions.times <= model.seen_until).sum()))
    ]
    return replace(impressions, notes=(*impressions.notes, *notes))


def report_on(
    entries: Sequence[Scored],
    impressions: Impressions,
    earlier: Impressions | None,
    name: str,
    split: str | None,
    folder: str | Path | None,
) -> dict[str, Any]:
    """The report on `entries`, which is also written to `folder` if there is one."""
    report = build_report(impressions, entries, earlier, name=name, split=split)
    if folder:
        page = write_report(report, folder, example_rankings(impressions, entries[0]))
        logging.getLogger("kerasrec").info(f"Wrote {page}")
    return report
