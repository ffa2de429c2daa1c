#!/usr/bin/env python3
"""Times `kerasrec train` from an empty cache, beside another checkout, and prints the table of `docs/performance.md`.

    python tools/benchmark_train.py --data=MIND_SAMPLE --baseline=CHECKOUT

The parsed log, the teacher's vectors and all compiled code are made anew in each run. The text model is kept.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags
from benchmark import row

ROOT = Path(__file__).resolve().parents[1]


def python(checkout: Path, *arguments: str) -> str:
    """What Python prints when it is run on a checkout's package, in an empty folder that also takes its caches."""
    with tempfile.TemporaryDirectory() as scratch:
        caches = {"KERASREC_CACHE": scratch, "NUMBA_CACHE_DIR": scratch, "JAX_COMPILATION_CACHE_DIR": ""}
        environment = {**os.environ, **caches, "PYTHONPATH": str(checkout)}
        return subprocess.check_output([sys.executable, *arguments], cwd=scratch, env=environment, text=True)


def train(checkout: Path, model: str, data: Path) -> tuple[float, float, float]:
    """The command's seconds, its seconds of CPU, and the AUC that it reports."""
    start, before = time.perf_counter(), os.times().children_user + os.times().children_system
    report = json.loads(python(checkout, "-m", "kerasrec", "train", f"--model={model}", f"--data={data}", "--json"))
    return time.perf_counter() - start, os.times().children_user + os.times().children_system - before, report["auc"]


def main(_: Sequence[str]) -> None:
    options = flags.FLAGS
    data, baseline = Path(options.data).resolve(), Path(options.baseline).resolve()
    chosen = f"pretrained.choose('auto', kerasrec.load_dataset({str(data)!r}).train.articles.titles)"
    preamble = "import kerasrec; from kerasrec import backend; from kerasrec.text import pretrained; backend.select()"
    python(ROOT, "-c", f"{preamble}; pretrained.load({chosen})")
    row("Model", "Version", "Time", "CPU time", "AUC")
    row(*["---"] * 5)
    for model in options.models:
        runs = {"baseline": train(baseline, model, data), "this": train(ROOT, model, data)}
        for name, (wall, cpu, auc) in runs.items():
            row(
                f"`{model}`",
                name,
                f"{wall:.0f} s ({runs['baseline'][0] / wall:.2f}×)",
                f"{cpu:.0f} s",
                f"{100 * auc:.1f}",
            )


if __name__ == "__main__":
    flags.DEFINE_string("data", None, "A data set's folder.", required=True)
    flags.DEFINE_string("baseline", None, "A folder with another version of kerasrec.", required=True)
    flags.DEFINE_list("models", ["live_ranker", "lstur_con"], "The models to train.")
    app.run(main)
