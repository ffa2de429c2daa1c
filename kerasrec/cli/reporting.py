"""Scores models for a report."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kerasrec.data.tables import Impressions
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
