#!/usr/bin/env python3
"""The strongest baseline: scikit-learn's boosted trees on `live_ranker`'s signals and on text similarity.

Each feature also comes relative to its impression's mean and maximum. There is a set of trees for each mode, and the
end of `train` decides how many. --output gets the files of a run, so that `kerasrec compare` reads it.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import app, flags
from sklearn.ensemble import HistGradientBoostingClassifier

import kerasrec
from kerasrec import backend
from kerasrec.data.log import Impressions
from kerasrec.report import Scored, build_report, write_report
from kerasrec.signals import SignalState, without_clicks
from kerasrec.signals.context import Context
from kerasrec.text import pretrained

DATA = flags.DEFINE_string("data", None, "A data set with train and dev.", required=True)
OUTPUT = flags.DEFINE_string("output", None, "The run's folder.", required=True)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the features that each split may use.")
NAME = "boosted trees"


def similarity(log: Impressions, vectors: np.ndarray) -> np.ndarray:
    """Each candidate's mean, top-1 and top-3 cosine to the latest 50 clicks."""
    rows = []
    for row in range(len(log)):
        cosines = np.sort(vectors[log.candidates[row]] @ vectors[log.histories[row][-50:]].T)
        tops = [cosines[:, -count:].sum(axis=1) / max(min(count, cosines.shape[1]), 1) for count in (50, 1, 3)]
        rows.append(np.column_stack(tops))
    return np.concatenate(rows)


def with_context(log: Impressions, features: np.ndarray) -> np.ndarray:
    lengths, owners = log.candidates.lengths, log.candidates.owners()
    starts = np.cumsum(lengths) - lengths
    means, peaks = np.add.reduceat(features, starts) / lengths[:, None], np.maximum.reduceat(features, starts)
    return np.hstack([features, features - means[owners], features - peaks[owners]], dtype=np.float32)


def main(_: Sequence[str]) -> None:
    backend.select()
    from kerasrec.evaluation.scoring import MODES
    from kerasrec.training.teacher import Teacher

    data = kerasrec.load_dataset(DATA.value)
    train, dev = data.split("train"), data.split("dev")
    logs = (*train.split_by_time(0.1), dev)
    state = SignalState(context=Context.of(train))
    teacher = Teacher(pretrained.choose("auto", train.articles.titles.tolist()))
    texts = [similarity(log, teacher.vectors(log.articles.titles.tolist())) for log in logs]
    signals = [state.replay(log, clicks=True) for log in logs]
    entries = []
    for clicks, mode in MODES.items():
        fitted, held_out, judged = (
            with_context(log, np.hstack([seen if clicks else without_clicks(seen), text]))
            for log, seen, text in zip(logs, signals, texts, strict=True)
        )
        trees = HistGradientBoostingClassifier(
            learning_rate=0.05, max_iter=1000, min_samples_leaf=100, max_features=0.3, random_state=SEED.value
        ).set_params(early_stopping=True, n_iter_no_change=30)
        trees.fit(fitted, logs[0].labels.flat(), X_val=held_out, y_val=logs[1].labels.flat())
        entries.append(Scored(NAME, trees.decision_function(judged), mode))
    folder = Path(OUTPUT.value)
    write_report(build_report(dev, entries, train, name=data.name, split="dev"), folder)
    config = {"model": NAME, "seed": SEED.value, "data_fingerprint": train.fingerprint()}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")


if __name__ == "__main__":
    app.run(main)
