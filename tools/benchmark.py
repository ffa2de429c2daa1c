#!/usr/bin/env python3
"""Times kerasrec beside the LSTUR of `recommenders` 1.2.1, and prints the tables of `docs/performance.md`.

    python tools/benchmark.py --data=MIND_SAMPLE,EBNERD_SAMPLE --peer=PEER_VENV/bin/python

With --baseline=CHECKOUT in place of --peer, it times another checkout of kerasrec beside this one.

Every measurement has a process of its own, tuned as the commands tune theirs.
Training goes through `model.fit` with default settings, and includes building the packs. Evaluation is timed on the
first data set. Only --backends=tensorflow needs TensorFlow.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import kerasrec
from kerasrec import backend
from kerasrec.data.writing import write_mind

WARM_UP = 2  # steps, of which the first compiles


def in_process(work: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def stream(plan: Any) -> Iterator[Any]:
    """Epoch after epoch of `kerasrec.batches`, without TensorFlow. As there, another thread builds four steps ahead."""
    steps = chain.from_iterable(map(plan.epoch, count()))
    with ThreadPoolExecutor(1) as builder:
        ahead = deque(builder.submit(next, steps) for _ in range(4))
        while True:
            ahead.append(builder.submit(next, steps))
            yield ahead.popleft().result()


def step_seconds(model: Any, dataset: Any, budget: float) -> float:
    """The mean time of a step of `fit`, over about `budget` seconds after the warm-up."""
    import keras

    ends = []

    def note(batch: int, logs: dict[str, float]) -> None:
        float(logs["loss"])  # waits for the step
        ends.append(time.perf_counter())
        model.stop_training = len(ends) > WARM_UP and ends[-1] - ends[WARM_UP - 1] > budget

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(dataset, epochs=100, callbacks=[timer], verbose=0)
    return float(np.diff(ends[WARM_UP - 1 :]).mean())


def measure(engine: str, precision: str, name: str, folder: Path, budget: float, evaluate: bool) -> dict[str, float]:
    backend.select(engine)
    import keras

    from kerasrec import zoo
    from kerasrec.training.feeding import epochs

    backend.prepare()
    keras.config.set_dtype_policy(precision)
    data = kerasrec.load_dataset(folder)
    model = getattr(zoo, name)(data.train)
    plan = epochs(model, data.split("train"))
    dataset = kerasrec.batches(model, data.split("train")) if engine == "tensorflow" else stream(plan)
    figures = {"step": step_seconds(model, dataset, budget)}
    for call in ("first_evaluation", "second_evaluation") if evaluate else ():
        figures[call] = seconds(lambda: kerasrec.evaluate(model, data.split("dev")))

    steps: list[Any] = []
    figures["packing"] = seconds(lambda: steps.extend(plan.epoch(0))) / plan.steps
    figures["clicks_per_second"] = plan.rows / plan.steps / figures["step"]  # what an epoch repeats does not count
    places = [array.ravel() for inputs, _, _ in steps for key, array in inputs.items() if key.endswith("segments")]
    figures["padding"] = float((np.concatenate(places) < 0).mean())
    square = keras.ops.ones((2048, 2048))
    best = min(seconds(lambda: float(keras.ops.matmul(square, square)[0, 0])) for _ in range(5))
    figures["machine_rate"] = 2 * 2048**3 / best
    if engine == "torch":  # which runs step by step, so that its matrix products can be counted
        from torch.utils.flop_counter import FlopCounterMode

        with FlopCounterMode(display=False) as counter:
            model.train_on_batch(*steps[0])
        figures["operations"] = counter.get_total_flops()
    return figures


def measure_peer(python: str, folder: Path, evaluate: bool) -> dict[str, float]:
    data = kerasrec.load_dataset(folder)
    with tempfile.TemporaryDirectory() as scratch:
        for split in "train", "dev":
            write_mind(data.split(split).latest_clicks(50), Path(scratch, split))
        command = [python, str(Path(__file__).with_name("benchmark_peer.py")), scratch, "8", str(evaluate)]
        environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "1"}  # which is off by default on some processors
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"The peer failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def measure_baseline(checkout: str, *arguments: Any) -> dict[str, float]:
    """`measure` with another checkout's package."""
    script = "import json, sys, benchmark; print(json.dumps(benchmark.measure(*json.loads(sys.argv[1]))))"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([checkout, str(Path(__file__).resolve().parent)])}
    command = [sys.executable, "-P", "-c", script, json.dumps(arguments, default=str)]
    return json.loads(subprocess.check_output(command, env=environment, text=True).splitlines()[-1])


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def versus(ours: dict[str, float], peer: dict[str, float]) -> list[str]:
    rate = ours["clicks_per_second"]
    calls = [call for call in ("second_evaluation", "first_evaluation") if call in ours]
    evaluations = [f"{ours[call]:.2f} s ({peer[call] / ours[call]:.3g}×)" for call in calls] or ["", ""]
    return [f"{rate:,.0f} ({rate / peer['clicks_per_second']:.3g}×)", *evaluations]


def main(_: Sequence[str]) -> None:
    options = flags.FLAGS
    runs: dict[tuple[str, str], list[dict[str, float]]] = {}
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    row("Data", "Model", "Backend", "Training, clicks/s", "Evaluation, second call", "First call")
    row(*["---"] * 6)
    for number, folder in enumerate(map(Path, options.data)):
        if options.peer:
            peer = measure_peer(options.peer, folder, evaluate=number == 0)
            row(folder.name, "`recommenders` LSTUR-ini", "tensorflow", *versus(peer, peer))
        for name in options.models if number == 0 else options.models[:1]:
            for engine in options.backends:
                arguments = engine, options.precision, name, folder, options.seconds, number == 0
                if options.baseline:
                    peer = measure_baseline(options.baseline, *arguments)
                    row(folder.name, f"`{name}`, baseline", engine, *versus(peer, peer))
                ours = in_process(measure, *arguments)
                runs.setdefault((folder.name, name), []).append(ours)
                row(folder.name, f"`{name}`", engine, *versus(ours, peer))

    rate = max(run["machine_rate"] for group in runs.values() for run in group)
    print(f"\nOn {options.backends[0]}, where the machine multiplies large matrices at {rate / 1e9:.0f} GFLOP/s:\n")
    row("Data", "Model", "Step", "Building its pack", "Share of the matrix rate", "Padding")
    row(*["---"] * 6)
    for (data, name), (first, *others) in runs.items():
        counts = [run["operations"] for run in (first, *others) if "operations" in run]
        share = f"{counts[0] / first['step'] / rate:.0%}" if counts else "needs torch"
        times = f"{1e3 * first['step']:,.0f} ms", f"{1e3 * first['packing']:.1f} ms"
        row(data, f"`{name}`", *times, share, f"{first['padding']:.1%}")


if __name__ == "__main__":
    flags.DEFINE_list(
        "data", None, "Data sets' folders. Only the first model runs on those after the first.", required=True
    )
    flags.DEFINE_string("peer", None, "A Python that has recommenders 1.2.1.")
    flags.DEFINE_string("baseline", None, "A folder with another version of kerasrec.")
    flags.mark_flags_as_mutual_exclusive(["peer", "baseline"], required=True)
    flags.DEFINE_list("models", ["lstur_ini", "lstur_con", "cne_sue"], "The models to time.")
    flags.DEFINE_list("backends", list(backend.BACKENDS), "The backends to time.")
    flags.DEFINE_string("precision", "float32", "A Keras dtype policy.")
    flags.DEFINE_float("seconds", 8, "How long to time each model's training.")
    app.run(main)
