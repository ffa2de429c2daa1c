#!/usr/bin/env python3
"""Trains every model on every data set with default settings, and prints the table of `docs/results.md`.

Finished runs in --output are reused, so the command can be stopped and started again.
"""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from absl import app, flags

from kerasrec.settings import MODELS

DATA = flags.DEFINE_list("data", None, "The data sets' folders.", required=True)
OUTPUT = flags.DEFINE_string("output", "runs/results", "Where the runs go.")
NAMES = flags.DEFINE_list("models", list(MODELS), "The models to train.")
SEEDS = flags.DEFINE_integer("seeds", 3, "Runs of each model.")


def report(data: Path, model: str, seed: int) -> dict[str, Any]:
    folder = Path(OUTPUT.value, data.name, f"{model}-{seed}")
    if not (folder / "metrics.json").exists():
        options = [f"--data={data}", f"--model={model}", f"--seed={seed}", f"--output={folder}", "--overwrite"]
        subprocess.run([sys.executable, "-m", "kerasrec", "train", *options], check=True, stdout=sys.stderr)
    return json.loads((folder / "metrics.json").read_text(encoding="utf-8"))


def cells(runs: Sequence[dict[str, Any]]) -> str:
    """One ranker's means over its runs."""

    def figure(metric: str, part: str = "value") -> str:
        return f"{100 * mean(run[metric][part] for run in runs):.1f}"

    aucs = [100 * run["auc"]["value"] for run in runs]
    interval = f"**{figure('auc')}** ({figure('auc', 'low')}–{figure('auc', 'high')})"
    return " | ".join([interval, f"{max(aucs) - min(aucs):.1f}", figure("mrr"), figure("ndcg@5"), figure("ndcg@10")])


def main(_: Sequence[str]) -> None:
    print("| Data | Ranker | Seeds | AUC (95% interval) | Seeds' spread | MRR | nDCG@5 | nDCG@10 |")
    print("|---|---|--:|---|--:|--:|--:|--:|")
    for data in map(Path, DATA.value):
        reports = [report(data, model, seed) for model in NAMES.value for seed in range(SEEDS.value)]
        runs = defaultdict(list)
        for ranker in sorted(
            (ranker for each in reports for ranker in each["rankers"]), key=lambda r: not r["baseline"]
        ):
            runs[ranker["label"]].append(ranker)
        for name, rankers in runs.items():
            seeds = "" if rankers[0]["baseline"] else len(rankers)
            print(f"| {data.name} | {name} | {seeds} | {cells(rankers)} |")


if __name__ == "__main__":
    app.run(main)
