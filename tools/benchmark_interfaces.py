#!/usr/bin/env python3
"""Times every command and public function on a small and a large simulated log, and prints a table.

A command's time is that of its whole process. A function's is that of its first call, so it includes any compiling.
The run starts from an empty cache. The warm start downloads its text model if need be.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from absl import app, flags
from benchmark import in_process, row, seconds

import kerasrec
from kerasrec import backend
from kerasrec.data.writing import write_events

MODEL = flags.DEFINE_string("model", "lstur_con", "The model to time.")
SIZES = flags.DEFINE_list("sizes", ["500", "50000"], "Impressions. There are a fifth as many readers and articles.")

RUN = "--model=run"
COMMANDS = {
    "--help": [],
    "zoo": [],
    "inspect": ["--data=logs"],
    "train": ["--data=logs", "--model={model}", "--output=run", "--epochs=1", "--text_model=none"],
    "compare": ["--runs=run"],
    "evaluate": [RUN, "--data=logs"],
    "predict": [RUN, "--data=logs", "--split=dev"],
    "recommend": [RUN, "--articles=logs/articles.csv", "--history=N4,N10"],
    "serve": [RUN, "--articles=logs/articles.csv", "--port=0"],
    "export": [RUN, "--output=exported"],
    "forget": [RUN, "--user=U1"],
}


def command(name: str, arguments: Sequence[str], folder: Path) -> None:
    """Runs a command to its end, or the server until it listens."""
    words = [sys.executable, "-m", "kerasrec", name, *arguments]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        lines = []
        for line in process.stderr or ():
            if line.startswith("Serving"):
                return process.kill()
            lines.append(line)
    if process.returncode:
        raise RuntimeError("".join(lines))
    return None


def functions(name: str, size: int, folder: Path) -> dict[str, float]:
    backend.select()
    os.chdir(folder)
    from kerasrec import zoo

    for public in kerasrec.__all__:  # imports are not counted
        getattr(kerasrec, public)
    backend.import_quietly("kerasrec.batching.dataset")
    times: dict[str, float] = {}

    def timed(label: str, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        results: list[Any] = []
        times[label] = seconds(lambda: results.append(work(*arguments, **options)))
        return results[0]

    write_events(timed("simulate", kerasrec.simulate, size, size // 5, size // 5, seed=7).train, "logs")
    data = timed("load_dataset", kerasrec.load_dataset, "logs")
    articles = timed("read_articles", kerasrec.read_articles, "logs/articles.csv")
    model = timed(f"zoo.{name}", getattr(zoo, name), data.train, projection=256)
    timed("warm_start", kerasrec.warm_start, model, data.train, "sentence-transformers/all-MiniLM-L6-v2")
    timed("batches", kerasrec.batches, model, data.train)
    timed("model.save", model.save, "model.keras")
    model = timed("load", kerasrec.load, "model.keras")
    timed("evaluate", kerasrec.evaluate, model, data.dev)
    timed("score", kerasrec.score, model, data.dev)
    timed("predict", kerasrec.predict, model, data.dev, "prediction.zip")
    timed("grow", kerasrec.grow, model, data.dev)
    recommender = timed("Recommender", kerasrec.Recommender, model, articles)
    readers = [{"history": articles.ids[history]} for history in map(data.dev.histories.__getitem__, range(100))]
    timed("recommend_batch", recommender.recommend_batch, readers)
    timed("similar", recommender.similar, "N4")
    timed(
        "add_articles", recommender.add_articles, [{"id": f"new{i}", "title": articles.titles[i]} for i in range(100)]
    )
    timed("observe", recommender.observe, [{"shown": articles.ids[:12], "clicked": ["N4"], **each} for each in readers])
    timed("forget", kerasrec.forget, model, "U1")
    return times


def measure(size: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["KERASREC_CACHE"] = str(folder / "cache")
        times = in_process(functions, MODEL.value, size, folder)
        for name, arguments in COMMANDS.items():
            filled = [argument.format(model=MODEL.value) for argument in arguments]
            times[f"kerasrec {name}"] = seconds(partial(command, name, filled, folder))
    return times


def main(_: Sequence[str]) -> None:
    columns = [measure(int(size)) for size in SIZES.value]
    row("Seconds", *(f"{int(size):,} impressions" for size in SIZES.value))
    row("---", *["--:"] * len(columns))
    for name in columns[0]:
        row(f"`{name}`", *(f"{column[name]:.2f}" for column in columns))


if __name__ == "__main__":
    app.run(main)
