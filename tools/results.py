#!/usr/bin/env python3
"""Trains every experiment of `docs/results.md` on every data set, and prints its table.

Finished runs in --output are reused, so the command can be stopped and started again.
"""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from kerasrec.report.comparison import format_comparison
from kerasrec.report.runs import compare_runs
from kerasrec.settings import MODELS

TRAIN, TREES = ("-m", "kerasrec", "train"), (str(Path(__file__).with_name("trees.py")),)
SHORT = (*TRAIN, "--model=naml", "--backbone=auto", "--history_length=10", "--epochs=1", "--validation_share=0")
SEEDED = ("lstur_ini", "lstur_con", "cne_sue", "nrms", "naml", "live_ranker")
EXPERIMENTS: dict[str, tuple[int, tuple[str, ...]]] = {
    "trees": (3, TREES),
    **{name: (3 if name in SEEDED else 1, (*TRAIN, f"--model={name}")) for name in MODELS},
    **{f"{name}_cold": (1, (*TRAIN, f"--model={name}", "--text_model=none", "--epochs=2")) for name in MODELS[:3]},
    "backbone": (1, (*TRAIN, "--model=naml", "--backbone=auto")),
    "short_frozen": (1, SHORT),
    "short_tuned": (1, (*SHORT, "--nofreeze_news")),
}
"""The number of seeds and the command of each."""
SLOW = ("short_frozen", "short_tuned")
"""These run on the first data set alone."""

DATA = flags.DEFINE_list("data", None, "The data sets' folders.", required=True)
OUTPUT = flags.DEFINE_string("output", "runs/results", "Where the runs go.")
NAMES = flags.DEFINE_list("experiments", list(EXPERIMENTS), "The experiments to run.")


def finished(data: Path, name: str, seed: int) -> Path:
    folder = Path(OUTPUT.value, data.name, f"{name}-{seed}")
    if not (folder / "metrics.json").exists():
        options = [f"--data={data}", f"--seed={seed}", f"--output={folder}"]
        subprocess.run([sys.executable, *EXPERIMENTS[name][1], *options], check=True, stdout=sys.stderr)
    return folder


def main(_: Sequence[str]) -> None:
    folders = [
        finished(data, name, seed)
        for number, data in enumerate(map(Path, DATA.value))
        for name in NAMES.value
        if not (number and name in SLOW)
        for seed in range(EXPERIMENTS[name][0])
    ]
    print(format_comparison(compare_runs(folders)))


if __name__ == "__main__":
    app.run(main)
