"""Puts models to both tasks, for a report."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kerasrec.data.dataset import Dataset
from kerasrec.data.log import Impressions
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.metrics import Measures
from kerasrec.evaluation.questions import Listed, Questions
from kerasrec.evaluation.scoring import MODES, score
from kerasrec.models.ranker import Ranker
from kerasrec.report import Scored, build_report, example_rankings, write_report
from kerasrec.serving.replay import delay_of, replay
from kerasrec.training.folder import RunFolder

if TYPE_CHECKING:
    from kerasrec.training.run import Outcome

START = "starting model"
HELD_OUT = "There is no labelled dev split. These impressions chose the best epoch, so the figures are optimistic."
MOST_DRAWN = 20_000
"""How many impressions are scored in a log of clicks alone, where their figures say little."""

log = logging.getLogger("kerasrec")


class Trial:
    """Gathers what a report on a log needs.

    Args:
        impressions: A labelled log.
        earlier: The log before it.
        questions: How many of its clicks to replay.
    """

    def __init__(self, impressions: Impressions, earlier: Impressions | None, questions: int) -> None:
        self._log, self._ranked, self._earlier, self._count = impressions, impressions, earlier, questions
        self._questions: Questions | None = None
        self._lists: list[Listed] = []
        self.notes: list[str] = []
        if impressions.negatives_drawn and len(impressions) > MOST_DRAWN:
            self._ranked = impressions.take(slice(MOST_DRAWN))
            self.notes.append(f"Only the first {MOST_DRAWN:,} of {len(impressions):,} such impressions are scored.")

    def scored(self, name: str, model: Ranker) -> list[Scored]:
        """A report's entries for a model: one, or one for each mode if it reads signals."""
        modes: dict[bool, Any] = MODES if model.signals else {True: None}
        return [
            Scored(name, score(model, self._ranked, replay_clicks=clicks, progress=True), mode)
            for clicks, mode in modes.items()
        ]

    def replay(self, models: Sequence[tuple[str, Ranker]]) -> None:
        """Asks each named model for its lists. The baselines get the shortest of their delays."""
        for name, model in models if self._count else ():
            try:
                if not self._questions:
                    delay = min(delay_of(each) for _, each in models)
                    self._questions = Questions(self._log, self._earlier, self._count, delay=delay)
                self._lists.append(replay(model, self._questions, name, progress=True))
            except Exception as error:  # a user's own layers may raise anything, and that must not cost a trained run
                note = f"The lists of {name} could not be replayed, so they are not measured."
                log.warning(f"{note} {error}", exc_info=not isinstance(error, KerasrecError))
                self.notes.append(note)

    def note_overlaps(self, ends: Mapping[str, np.datetime64 | None]) -> None:
        """Notes each model that may have been trained on some of the log, by the end of its training log."""
        self.notes += [
            f"{count:,} of these impressions are no later than the training log of {name}. If it was trained on them, "
            "its figures are too high. --since leaves them out."
            for name, end in ends.items()
            if end is not None and (count := int((self._log.times <= end).sum()))
        ]

    def report(
        self,
        entries: Sequence[Scored],
        name: str,
        split: str | None,
        folder: str | Path | None,
        measures: Measures | None = None,
    ) -> dict[str, Any]:
        """The report on `entries` and on the lists, which is also written to `folder` if there is one."""
        task: dict[str, Any] = {"questions": self._questions, "lists": self._lists} if self._lists else {}
        report = build_report(self._ranked, entries, self._earlier, name=name, split=split, measures=measures, **task)
        report["notes"] += self.notes
        if folder:
            log.info(f"Wrote {write_report(report, folder, example_rankings(self._ranked, entries[0]))}")
        return report


def report_on_run(
    outcome: Outcome, start: Ranker | None, data: Dataset, folder: RunFolder | None, questions: int
) -> dict[str, Any]:
    """The trained model beside its own start, on `dev` or else on the held-out part."""
    model, dev, signals = outcome.model, None if data.single else data.dev, outcome.model.signals
    if dev and dev.clicked is not None:
        judged, earlier, split, notes = dev, data.split("train"), "dev", []
    elif outcome.validation:
        judged, earlier, split = outcome.validation, outcome.fitted, "held-out part"
        notes = [HELD_OUT]
    else:
        log.info("There is no dev split and nothing was held out, so there is no report.")
        if folder:
            folder.save_json("metrics.json", {})
            (folder.path / "report.html").unlink(missing_ok=True)  # it would describe a run that was replaced
        return {}
    if signals and not signals.accepts(judged):
        model.signals = outcome.fitted_signals
    trial = Trial(judged, earlier, questions)
    trial.notes += notes
    entries = trial.scored(model.name, model)
    trial.replay([(model.name, model)])
    if outcome.start_weights:  # a server would have fed both the same events, so only the weights are compared
        weights = model.get_weights()
        model.set_weights(outcome.start_weights)
        before = trial.scored(START, model) if outcome.best_epoch else entries
        entries = [*entries, *(replace(entry, name=START, is_start=True) for entry in before)]
        model.set_weights(weights)
    model.signals = signals
    first, *others = entries
    first = replace(first, history=outcome.history, best_epoch=outcome.best_epoch, validation=outcome.validation)
    trial.note_overlaps({f"the {START}": start.trained_until} if start else {})
    return trial.report([first, *others], data.name, split, folder.path if folder else None)
