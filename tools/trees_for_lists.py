#!/usr/bin/env python3
"""The strongest baseline for the next click: LightGBM's LambdaRank on a live model's own candidates and signals.

The trees take the place of the model's next-click scorer, and both answer the same questions through the recommender.
The end of the training clicks decides the trees' size and their number. This needs `pip install lightgbm`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import app, flags

import kerasrec
from kerasrec.cli.shared import Backend, start_backend
from kerasrec.report.wording import interval, points

DATA = flags.DEFINE_string("data", None, "A data set with train and dev.", required=True)
MODEL = flags.DEFINE_string("model", None, "A live model that was trained on it.", required=True)
QUESTIONS = flags.DEFINE_integer("questions", 5000, "How many clicks of dev to replay.")
CLICKS = flags.DEFINE_integer("clicks", 250_000, "The most clicks for the trees to learn from.")
LEAVES = flags.DEFINE_list("leaves", ["15", "63"], "The sizes of tree to try.")


def trees(inputs: np.ndarray, offsets: np.ndarray) -> Any:
    import lightgbm

    def table(rows: slice, reference: Any = None) -> Any:
        count, slots = offsets[rows].shape
        labels, values = np.tile(np.arange(slots) == 0, count), inputs[rows].reshape(count * slots, -1)
        return lightgbm.Dataset(
            values.astype(np.float32), labels, reference, group=[slots] * count, init_score=offsets[rows].ravel()
        )

    fitted = table(slice(cut := int(0.9 * len(inputs))))
    held_out, stop = table(slice(cut, None), fitted), lightgbm.early_stopping(30, verbose=False)
    usual = {"objective": "lambdarank", "eval_at": 10, "feature_fraction": 0.3, "min_data_in_leaf": 100, "verbose": -1}
    tried = [
        lightgbm.train(usual | {"num_leaves": int(leaves)}, fitted, 1000, [held_out], callbacks=[stop])
        for leaves in LEAVES.value
    ]
    return max(tried, key=lambda booster: booster.best_score["valid_0"]["ndcg@10"])


def main(_: Sequence[str]) -> None:
    start_backend(Backend())
    from kerasrec.evaluation.questions import Questions
    from kerasrec.report.lists import measure_lists
    from kerasrec.serving.replay import delay_of, replay
    from kerasrec.training.next_click import examples_of

    data, model = kerasrec.load_dataset(DATA.value), kerasrec.load(MODEL.value)
    assert model.signals, "the model must be a live one"
    examples = examples_of(model, model.signals.emptied(), data.split("train"), seed=0, most=CLICKS.value)
    asked = Questions(data.split("dev"), None, QUESTIONS.value, delay=delay_of(model))
    own = replay(model, asked)
    model.next_click = trees(examples.inputs, examples.offsets).predict
    result = measure_lists(asked, [own, replay(model, asked, "boosted trees")], seed=0)
    print("| Ranker | Hit rate | 95% interval | MRR | 95% interval |\n|---|--:|--:|--:|--:|")
    for row in result["rankers"] + result["differences"]:
        name = row.get("label") or f"{row['ranker']} - {row['against']}"
        print(f"| {name} |", *(f"{points(row[x]['value'])} | {interval(row[x])} |" for x in ("hit_rate", "mrr")))


if __name__ == "__main__":
    app.run(main)
