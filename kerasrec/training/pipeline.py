"""The steps of `kerasrec.train` around the fit: the devices, the run's folder, the record and the report."""

import json
import logging
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras
import numpy as np

import kerasrec
from kerasrec import backend
from kerasrec.distribution.replicas import Replicas
from kerasrec.errors import KerasrecError
from kerasrec.models.growth import grow
from kerasrec.reading.options import ReadOptions
from kerasrec.saving.loading import load
from kerasrec.store.address import without_password
from kerasrec.training import own_code, updates
from kerasrec.training.folder import MODEL, RunFolder
from kerasrec.training.identity import digest, identity, inherited, plain, require_agreement
from kerasrec.training.job import Job, TrainedRun
from kerasrec.training.next_click import fit_next_click
from kerasrec.training.reporting import report_on_run
from kerasrec.training.run import Context, Outcome, fit
from kerasrec.training.state import RunState

log = logging.getLogger("kerasrec")


def run_seeds(job: Job) -> list[TrainedRun]:
    code = own_code.run(job.code) if job.code else None
    runs = []
    for each in [job] if job.seeds is None else map(job.with_seed, job.seeds):
        with _leaving_no_trace():
            runs.append(_run(each, code))
    return runs


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Puts back what a run sets for the whole process."""
    with ExitStack() as stack:
        stack.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
        stack.callback(log.setLevel, log.level)
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(backend.set_random_state, backend.random_state())
        yield


def _run(job: Job, code: Any) -> TrainedRun:
    with ExitStack() as claim:
        with job.peers or job.cluster.join() as replicas:
            if replicas.processes > 1 and (job.seeds or not job.output.output):
                raise KerasrecError("Several processes need --output, a folder that all of them see, and one --seed.")
            if not replicas.is_chief:
                log.setLevel(logging.ERROR)
            start = load(job.init) if isinstance(job.init, str) else job.init
            update = bool(start and not job.reading.get("since") and updates.has_grown(job.data, start))
            data = updates.untrained_part(job.data, start, job.read) if start and update else job.data
            impressions = data.split("train")
            plan = inherited(job.plan, start, job.given) if start else job.plan
            job = replace(job, plan=replace(plan, packs=plan.packs or replicas.count))
            growth = updates.grown if update else grow
            builder = partial(growth, start) if start else own_code.builder(plan.model, code, job.builder)
            this_run = identity(job.plan, job.settings, impressions, start)
            this_run["code"] = own_code.fingerprint(job.code, job.builder)
            folder = _folder(job, this_run)
            if folder and job.seeds and not job.output.overwrite and (finished := _finished(folder, this_run)):
                return finished
            context = _context(job, folder, this_run, replicas, claim)
            outcome = fit(builder, impressions, job.plan, job.settings, context)
        outcome.model.trained_until = updates.trained_until(outcome, start)
        if start and update:
            updates.continue_signals(outcome.model, start, impressions)
        config, path = _configuration(job, outcome, context), folder.path if folder else None
        if not replicas.is_chief:
            return TrainedRun(outcome.model, {}, config, path)
        if plan.epochs and not outcome.best_epoch:
            log.info("No epoch beat the starting weights on the held-out part, so they are kept.")
        if plan.epochs and outcome.model.options.live and outcome.model.signals:
            going_on = start and start.signals and start.signals.accepts(outcome.fitted)
            before = start.signals if start and going_on else outcome.model.signals.emptied()
            fit_next_click(outcome.model, outcome.fitted, seed=plan.seed, signals=before)
        if folder:
            folder.save_model(outcome.model)
            folder.save_json("config.json", config)
            log.info(f"Saved epoch {outcome.best_epoch} as {folder.path / MODEL}")
        report = report_on_run(outcome, start, data, folder, job.output.questions)
        if folder:
            folder.finish()
    return TrainedRun(outcome.model, report, config, path)


def _folder(job: Job, this_run: dict[str, Any]) -> RunFolder | None:
    if job.output.output:
        return RunFolder(Path(job.output.output).expanduser(), job.output.restart)
    if job.default_folder:
        return RunFolder.numbered(job.default_folder / Path(job.plan.model).name, this_run, job.output.restart)
    if job.output.tensorboard:
        raise KerasrecError("`tensorboard` needs `output`, a folder for its logs.")
    return None


def _finished(folder: RunFolder, this_run: dict[str, Any]) -> TrainedRun | None:
    """This very run, if the folder holds it, so that a command with several seeds continues where it stopped."""
    try:
        report, config = (json.loads((folder.path / name).read_bytes()) for name in ("metrics.json", "config.json"))
        if config["run_fingerprint"] == digest(this_run) and not folder.checkpoint.exists():
            log.info(f"{folder.path} holds this run already.")
            return TrainedRun(load(folder.path), report, config, folder.path)
    except OSError, ValueError, KeyError, TypeError:
        pass
    folder.require_free()
    return None


def _context(
    job: Job, folder: RunFolder | None, this_run: dict[str, Any], replicas: Replicas, claim: ExitStack
) -> Context:
    """Holds the run's folder until `claim` closes, and reads any checkpoint."""
    callbacks = list(job.callbacks)
    if folder and replicas.is_chief:
        claim.enter_context(folder.claimed())
        if job.output.tensorboard:
            callbacks.append(keras.callbacks.TensorBoard(str(folder.path / "tensorboard"), write_graph=False))
    state = folder.state(this_run) if folder else RunState(this_run)
    require_agreement(state, replicas)
    return Context(replicas, folder, state, job.output.checkpoint_minutes, callbacks)


def _configuration(job: Job, outcome: Outcome, context: Context) -> dict[str, Any]:
    this_run, given = context.state.identity, {**job.given, **job.settings}
    return plain(
        {
            **{name: without_password(x) if name == "data" else x for name, x in job.record.items()},
            "code": job.code,
            **{each.name: job.reading.get(each.name, each.default) for each in fields(ReadOptions)},
            **{name: value for group in (job.output, job.cluster, job.plan) for name, value in asdict(group).items()},
            **job.settings,
            **outcome.model.recipe,
            "model": outcome.model.name,
            "backend": backend.current(),
            "devices": context.replicas.count,
            "processes": context.replicas.processes,
            "text_model": outcome.text_model,
            "best_epoch": outcome.best_epoch,
            **{f"{name}_fingerprint": this_run[name] for name in ("data", "init", "code")},
            "run_fingerprint": digest(this_run),
            "given": {name: value for name, value in given.items() if name not in ("model", "seed")},
            "versions": {
                "kerasrec": kerasrec.__version__,
                **{name: version(name) for name in ("keras", "numpy", backend.current())},
            },
        }
    )
