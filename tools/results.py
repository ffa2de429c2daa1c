#!/usr/bin/env python3
"""Trains every experiment of `docs/results.md` on every data set, and prints its tables.

Finished runs in --output are reused, so the command can be stopped and started again. Costs are in CPU seconds, which
another program on the machine moves less than it moves the time on the clock.
"""

import json
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import Any

from absl import app, flags

import kerasrec
from kerasrec.cli.shared import Backend, start_backend
from kerasrec.report.comparison import format_comparison
from kerasrec.report.runs import compare_runs
from kerasrec.settings import MODELS

SEEDED = ("lstur_ini", "lstur_con", "cne_sue", "nrms", "naml", "live_ranker")
SLOW = ("miner", "mins", "caum", "pp_rec")
EXPERIMENTS: dict[str, dict[str, Any]] = {
    **{name: {"model": name} | ({"epochs": 1} if name in SLOW else {}) for name in MODELS},
    **{f"{name}_cold": {"model": name, "text_model": "none", "epochs": 2} for name in MODELS[:3]},
    "backbone": {"model": "naml", "backbone": "auto"},
}

DATA = flags.DEFINE_list("data", None, "The data sets' folders.", required=True)
OUTPUT = flags.DEFINE_string("output", "runs/results", "Where the runs go.")
NAMES = flags.DEFINE_list("experiments", ["trees", *EXPERIMENTS], "The experiments to run.")
SEEDS = flags.DEFINE_integer("seeds", 3, f"How many seeds {', '.join(SEEDED)} get. The others get one.")


def train(data: Path, folder: Path, seed: int, options: dict[str, Any]) -> None:
    """One run as the command does it, with what it cost up to the end of its last epoch."""
    start_backend(Backend())
    import keras

    ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: ends.append(time.process_time()),
        on_train_end=lambda logs: ends.append(time.process_time()),
    )
    run = kerasrec.train(data=data, output=folder, seed=seed, callbacks=[timer], questions=0, **options)
    fitted, _ = kerasrec.load_dataset(data).split("train").split_by_time(run.config["validation_share"])
    epoch = timer.params["steps"] * median(later - earlier for earlier, later in pairwise(ends))
    cost = {"clicks_per_second": int(fitted.labels.flat().sum()) / epoch, "seconds": ends[-1]}
    (folder / "cost.json").write_text(json.dumps(cost), encoding="utf-8")


def finished(data: Path, name: str, seed: int) -> Path:
    folder = Path(OUTPUT.value, data.name, f"{name}-{seed}")
    if (folder / "metrics.json").exists():
        return folder
    if name == "trees":
        command = [Path(__file__).with_name("trees.py"), f"--data={data}", f"--seed={seed}", f"--output={folder}"]
        subprocess.run([sys.executable, *map(str, command)], check=True, stdout=sys.stderr)
    else:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(train, (data, folder, seed, EXPERIMENTS[name]))
    return folder


def costs(runs: Sequence[Path]) -> str:
    found = [json.loads((folder / "cost.json").read_bytes()) for folder in runs]
    return " | ".join(f"{fmean(cost[key] for cost in found):,.0f}" for key in ("clicks_per_second", "seconds"))


def main(_: Sequence[str]) -> None:
    sets = [Path(folder) for folder in DATA.value]
    runs = {
        (name, data): [finished(data, name, seed) for seed in range(SEEDS.value if name in SEEDED else 1)]
        for name in NAMES.value
        for data in sets
    }
    print(format_comparison(compare_runs(folder for folders in runs.values() for folder in folders)), end="\n\n")
    print(
        "| Model |", *(f"{data.name}: clicks per CPU second | CPU seconds to the last epoch's end |" for data in sets)
    )
    print("|---|" + "--:|--:|" * len(sets))
    for name in filter(MODELS.__contains__, NAMES.value):
        print(f"| {name} |", *(f"{costs(runs[name, data])} |" for data in sets))


if __name__ == "__main__":
    app.run(main)
