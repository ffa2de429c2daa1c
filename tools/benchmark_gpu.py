#!/usr/bin/env python3
"""Checks kerasrec on a GPU against the CPU, times it, and prints the tables of `docs/performance.md`.

    python tools/benchmark_gpu.py --backends=jax,torch

All data is simulated. It needs neither TensorFlow nor a network, and fails if the GPU and the CPU disagree.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from benchmark import in_process, row, seconds, stream

import kerasrec
from kerasrec import backend
from kerasrec.settings import MODELS

MIND_SMALL = {"impressions": 156_965, "readers": 50_000, "articles": 51_282, "candidates": 37}
TOLERANCE = 1e-3
"""Of the relative error, with products in full float32."""
LOOPS = {"GRU": (160, 50, 500, 500), "BiLSTM": (800, 128, 300, 200)}
"""Lanes, steps, width and units: about those of LSTUR's histories and of CNE-SUE's abstracts."""


def start(engine: str, gpu: bool = True) -> str:
    """Starts a backend in this process, and returns the device's name."""
    os.environ |= {} if gpu else {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    if backend.select(engine) == "jax":
        import jax

        name = jax.default_backend() == "gpu" and jax.devices()[0].device_kind
    else:
        import torch

        name = torch.cuda.is_available() and torch.cuda.get_device_name()
    if gpu and not name:
        raise kerasrec.KerasrecError(f"{engine} finds no GPU. Install its CUDA build.")
    backend.prepare()
    return name or "CPU"


def outcome(engine: str, name: str, path: Path, gpu: bool, exact: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The scores of the model in `path`, which the first call makes, and how three steps then change its weights."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several of these share the GPU
    os.environ |= {"NVIDIA_TF32_OVERRIDE": "0", "JAX_DEFAULT_MATMUL_PRECISION": "highest"} if exact else {}
    start(engine, gpu)
    import keras

    from kerasrec import zoo
    from kerasrec.training.feeding import epochs

    data, rng = kerasrec.simulate(600, 100, 400), np.random.default_rng(0)
    if not path.exists():
        build = getattr(zoo, name)
        chances = {"dropout", "mask_rate"} & build(data.train).recipe.keys()  # torch draws other numbers on a GPU
        model = build(data.train, seed=0, batch_size=32, **dict.fromkeys(chances, 0.0))
        model.set_weights([x + rng.normal(0, 0.02, x.shape) for x in model.get_weights()])  # so that none is zero
        model.save(path)
    model = kerasrec.load(path)
    scores, before = kerasrec.score(model, data.split("dev")), model.get_weights()
    model.compile(keras.optimizers.SGD(0.1))  # Adam would blow rounding up, where a gradient is nearly zero
    for step in islice(epochs(model, data.split("train")).epoch(0), 3):
        model.train_on_batch(*step)
    return scores, np.concatenate([(new - old).ravel() for new, old in zip(model.get_weights(), before, strict=True)])


def agreement(engines: Sequence[str], names: Sequence[str]) -> bool:
    """Prints each model's errors relative to the CPU, and returns whether all are within `TOLERANCE`."""
    cases, workers = list(product(names, engines)), max((os.cpu_count() or 1) * 3 // 4, 1)
    with (
        tempfile.TemporaryDirectory() as scratch,
        multiprocessing.get_context("spawn").Pool(workers, maxtasksperchild=1) as pool,
    ):
        jobs = [(engine, name, Path(scratch, f"{name}.{engine}.keras")) for name, engine in cases]
        wanted, exact, default = (
            pool.starmap(outcome, [(*job, *how) for job in jobs], 1) for how in ([False], [True], [True, False])
        )
    row("Model", "Backend", "Scores", "Three steps", "Scores, by default", "Three steps, by default")
    row(*["---"] * 6)
    passed = True
    for (name, engine), truths, *runs in zip(cases, wanted, exact, default, strict=True):
        pairs = [pair for run in runs for pair in zip(run, truths, strict=True)]
        errors = [np.linalg.norm(found - truth) / np.linalg.norm(truth) for found, truth in pairs]
        passed &= all(error < TOLERANCE for error in errors[:2])
        row(f"`{name}`", engine, *(f"{error:.0e}" for error in errors))
    return passed


def epoch(engine: str, name: str, precision: str, budget: float) -> list[str]:
    """One epoch after the step that compiles, or an estimate from the first `budget` seconds of it."""
    start(engine)
    import keras

    from kerasrec import zoo
    from kerasrec.training.feeding import epochs

    keras.config.set_dtype_policy(precision)
    data, ends = kerasrec.simulate(**MIND_SMALL), []
    model = getattr(zoo, name)(data.train, seed=0)
    plan = epochs(model, data.split("train"))

    def note(batch: int, logs: dict[str, float]) -> None:
        float(logs["loss"])  # waits for the step, as `kerasrec train` does
        ends.append(time.perf_counter())
        model.stop_training = ends[-1] - ends[0] > budget

    begin, timer = time.perf_counter(), keras.callbacks.LambdaCallback(on_train_batch_end=note)
    model.fit(stream(plan), steps_per_epoch=plan.steps + 1, callbacks=[timer], verbose=0)
    taken, whole = np.diff(ends).mean() * plan.steps, len(ends) > plan.steps
    auc = kerasrec.evaluate(model, data.split("dev"))["auc"]
    evaluation = seconds(lambda: kerasrec.evaluate(model, data.split("dev")))
    figures = [f"{plan.rows / taken:,.0f}", f"{ends[0] - begin:.0f} s", f"{evaluation:.1f} s"]
    return [f"{taken:.1f} s", *figures, f"{100 * auc:.1f}"] if whole else [f"about {taken:.0f} s", *figures, ""]


def loops(engine: str) -> dict[tuple[str, str], float]:
    """Milliseconds for a training step of our recurrent layers and of Keras's, on sequences that all fill a lane."""
    start(engine)
    import keras
    from keras import layers

    from kerasrec.layers import MaskedBiLSTM, MaskedGRU

    cudnn: Any = engine == "torch" or "auto"  # `True` refuses to run without it
    makers = {
        ("GRU", "ours"): MaskedGRU,
        ("GRU", "Keras"): lambda units: layers.GRU(units, use_cudnn=cudnn),
        ("BiLSTM", "ours"): MaskedBiLSTM,
        ("BiLSTM", "Keras"): lambda units: layers.Bidirectional(
            layers.LSTM(units, return_sequences=True, use_cudnn=cudnn)
        ),
    }

    def timed(kind: str, whose: str) -> float:
        lanes, steps, width, units = LOOPS[kind]
        ids = keras.Input((steps,), dtype="int32")
        states = keras.tree.flatten(makers[kind, whose](units)(layers.Embedding(30_000, width)(ids)))[0]
        model = keras.Model(ids, keras.ops.mean(layers.Flatten()(states), axis=1))
        model.compile("sgd", "mse")
        batch = np.random.default_rng(0).integers(30_000, size=(lanes, steps), dtype=np.int32), np.ones(lanes, "f")
        return 1e3 * float(np.median([seconds(lambda: model.train_on_batch(*batch)) for _ in range(25)][5:]))

    return {case: timed(*case) for case in makers}


def main(_: Sequence[str]) -> None:
    options, passed = flags.FLAGS, True
    try:
        devices = {in_process(start, engine) for engine in options.backends}
    except kerasrec.KerasrecError as error:
        sys.exit(f"Error: {error}")
    print(*devices, *(f"{name} {version(name)}" for name in ("keras", *options.backends)), sep=", ", end="\n\n")
    if options.check:
        passed = agreement(options.backends, options.check)
        print()
    row("Model", "Backend", "Precision", "Epoch", "Clicks/s", "First step", "Evaluation", "AUC")
    row(*["---"] * 8)
    for name, engine, precision in product(options.models, options.backends, options.precisions):
        row(f"`{name}`", engine, precision, *in_process(epoch, engine, name, precision, options.seconds))
    print()
    row("Layer", "Backend", "Ours", "Keras's")
    row(*["---"] * 4)
    for engine in options.backends:
        times = in_process(loops, engine)
        for kind in LOOPS:
            row(kind, engine, *(f"{times[kind, whose]:.1f} ms" for whose in ("ours", "Keras")))
    if not passed:
        sys.exit(f"Error: the GPU's results differ from the CPU's by more than {TOLERANCE}.")


if __name__ == "__main__":
    flags.DEFINE_list("backends", ["jax"], "jax, torch or both.")
    flags.DEFINE_list("check", list(MODELS), "The models to compare with the CPU.")
    flags.DEFINE_list("models", ["lstur_ini", "cne_sue"], "The models to time.")
    flags.DEFINE_list("precisions", ["float32", "mixed_bfloat16"], "The Keras dtype policies to time.")
    flags.DEFINE_float("seconds", 60, "A longer epoch is estimated from this much of it.")
    app.run(main)
