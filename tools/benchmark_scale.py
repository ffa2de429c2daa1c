#!/usr/bin/env python3
"""Time and peak memory on simulated data of MIND-large's shape, and of a tenth of it.

    python tools/benchmark_scale.py FOLDER

FOLDER is the one that `benchmark_reading.py --sizes=large,tenth` has filled.
"""

import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmark import in_process, row, seconds, step_seconds

import kerasrec
from kerasrec import backend


def peak() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == 'darwin' else 1e6):.1f} GB"


def train(folder: Path, name: str, readers: int | None, validate: bool, path: Path) -> None:
    """Does what `kerasrec train` does, for some steps. With `readers`, the same log is dealt to that many ids."""
    backend.select()
    from kerasrec import zoo

    log = kerasrec.load_dataset(folder).split("train")
    fitted, validation = (replace(log, users=log.users % readers) if readers else log).split_by_time(0.1)
    model = getattr(zoo, name)(fitted)
    step = step_seconds(model, kerasrec.batches(model, fitted), budget=10)
    if validate:
        kerasrec.evaluate(model, validation)
    model.save(path)
    known = f", {model.features['user'].rows - 1:,} readers" if "user" in model.features else ""
    row(f"A step of `{name}`{known}", f"{1e3 * step:,.0f} ms", peak())


def predict(folder: Path, path: Path) -> None:
    backend.select()
    model, log = kerasrec.load(path), kerasrec.load_dataset(folder).split("train")
    taken = seconds(lambda: kerasrec.predict(model, log, path.with_name("prediction.zip")))
    row(f"`predict` with `{model.name}`, {len(log):,} impressions", f"{taken:.0f} s", peak())


def main(root: Path) -> None:
    row("Job", "Time", "Peak memory")
    row(*["---"] * 3)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.keras")
        for job in ("cne_sue", None, False), ("lstur_con", 5000, False), ("lstur_con", None, True):
            in_process(train, root / "large", *job, path)
        for size in "tenth", "large":
            in_process(predict, root / size, path)


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
