"""`kerasrec train`."""

import importlib.util
import logging
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kerasrec
from kerasrec import backend
from kerasrec.cli import own_code
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Engine, Format, Source, as_json, open_data, start_backend
from kerasrec.cli.updates import new_part
from kerasrec.distribution import Cluster
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import MODELS, Checked, Settings, option
from kerasrec.training.folder import MODEL, RunFolder
from kerasrec.training.options import Run

if TYPE_CHECKING:
    from kerasrec.data.dataset import Dataset
    from kerasrec.distribution.replicas import Replicas
    from kerasrec.models.ranker import Ranker
    from kerasrec.training.run import Outcome, Setup

log = logging.getLogger("kerasrec")


@dataclass(frozen=True)
class Options(Checked):
    output: str = option("", "The run's folder. The default is a new one under runs/, or this run's unfinished one.")
    overwrite: bool = option(False, "Replace a finished run in --output.")
    restart: bool = option(False, "Discard the checkpoint of an unfinished run, which would otherwise be continued.")
    checkpoint_minutes: float = option(5.0, "Save a checkpoint this often, as well as after each epoch.", 0, 1e6)
    tensorboard: bool = option(False, "Write TensorBoard logs into the run's folder.")

    @property
    def folder(self) -> RunFolder | None:
        return RunFolder(Path(self.output).expanduser(), self.restart) if self.output else None


OPTIONS = (Source, Options, Run, Engine, Cluster, Format, Settings, ReadOptions)


def run(flags: Flags) -> str:
    options, plan, cluster, settings = flags.read(Options), flags.read(Run), flags.read(Cluster), flags.given(Settings)
    _check_early(flags, options)
    data = _data(flags)
    _ = data.split("train"), data.single or data.dev  # a fault in the files should not wait for the slow steps
    engine = flags.read(Engine)
    code = start_backend(engine, "kerasrec.batching.dataset")
    from kerasrec.training.identity import identity, inherited
    from kerasrec.training.run import train

    with ExitStack() as claim:
        with backend.redirected(1, 2), cluster.join() as replicas:  # Gloo announces its connections on standard output
            if not replicas.is_chief:
                log.setLevel(logging.ERROR)
            start = kerasrec.load(plan.init) if plan.init else None
            data = new_part(data, start, flags) if start else data
            impressions = data.split("train")
            plan = replace(
                inherited(plan, start, flags.given(Run)) if start else plan, packs=plan.packs or replicas.count
            )
            builder = partial(kerasrec.grow, start) if start else own_code.builder(plan.model, code)
            this_run = {**identity(plan, settings, impressions, start), "code": own_code.fingerprint(engine.code)}
            setup = _setup(options, this_run, replicas, claim)
            outcome = train(builder, impressions, plan, settings, setup)
        if not (replicas.is_chief and (folder := setup.folder)):
            return ""
        folder.save_model(outcome.model)
        folder.save_json("config.json", _configuration(flags, plan, outcome, setup))
        if plan.epochs and not outcome.best_epoch:
            log.info("No epoch beat the starting weights on the held-out part, so they are kept.")
        log.info(f"Saved epoch {outcome.best_epoch} as {folder.path / MODEL}")
        report = _report(outcome, start, data, folder, flags.read(Format).json)
        folder.finish()
    return report


def _check_early(flags: Flags, options: Options) -> None:
    """Refuses what it can before the slow steps."""
    flags.read(Settings)
    plan = flags.read(Run)
    if code := flags.read(Engine).code:
        own_code.source(code)
    elif plan.model not in MODELS and not plan.init:
        raise own_code.no_such_model(plan.model)
    if options.folder and not options.overwrite:
        options.folder.require_free()
    if options.tensorboard and not importlib.util.find_spec("tensorboard"):
        raise KerasrecError("--tensorboard needs TensorBoard. Install it with: pip install tensorboard")


def _data(flags: Flags) -> "Dataset":
    if flags.given(Source) or flags.given(ReadOptions):
        return open_data(flags)
    log.info("No --data was given, so this trains on a simulated newsroom.")
    return kerasrec.simulate()


def _setup(options: Options, identity: dict[str, Any], replicas: "Replicas", claim: ExitStack) -> "Setup":
    """Finds the run's folder, holds it until `claim` closes, and reads any checkpoint."""
    import keras

    from kerasrec.training.identity import require_agreement
    from kerasrec.training.run import Setup

    if replicas.processes > 1 and not options.output:
        raise KerasrecError("Several processes need --output, a folder that all of them see.")
    folder = options.folder or RunFolder.numbered(Path("runs", Path(identity["model"]).name), identity, options.restart)
    callbacks = []
    if replicas.is_chief:
        claim.enter_context(folder.claimed())
        if options.tensorboard:
            callbacks.append(keras.callbacks.TensorBoard(str(folder.path / "tensorboard"), write_graph=False))
    standing = folder.standing(identity)
    require_agreement(standing, replicas)
    return Setup(replicas, folder, standing, options.checkpoint_minutes, callbacks)


def _configuration(flags: Flags, plan: Run, outcome: "Outcome", setup: "Setup") -> dict[str, Any]:
    groups: tuple[type, ...] = (Source, Options, Engine, Cluster, Format, ReadOptions)
    given = {**flags.given(Run), **flags.given(Settings)}
    return {
        **{name: value for group in groups for name, value in asdict(flags.read(group)).items()},
        **asdict(plan),
        **outcome.model.recipe,
        "model": outcome.model.name,
        "backend": backend.current(),
        "devices": setup.replicas.count,
        "processes": setup.replicas.processes,
        "text_model": outcome.text_model,
        "best_epoch": outcome.best_epoch,
        "data_fingerprint": setup.standing.identity["data"],
        "init_fingerprint": setup.standing.identity["init"],
        "code_fingerprint": setup.standing.identity["code"],
        "given": {name: value for name, value in given.items() if name not in ("model", "seed")},
        "versions": {
            "kerasrec": kerasrec.__version__,
            **{name: version(name) for name in ("keras", "numpy", backend.current())},
        },
    }


def _report(outcome: "Outcome", start: "Ranker | None", data: "Dataset", folder: RunFolder, json: bool) -> str:
    from kerasrec.cli.reporting import report_on, scored, with_overlaps
    from kerasrec.report import format_table

    model, dev = outcome.model, None if data.single else data.dev
    if dev and dev.clicked is not None:
        judged, earlier, split = dev, data.split("train"), "dev"
    elif outcome.validation:
        note = "There is no labelled dev split. These impressions chose the best epoch, so the figures are optimistic."
        judged = replace(outcome.validation, notes=(*outcome.validation.notes, note))
        earlier, split, model.signals = outcome.fitted, "held-out part", outcome.fitted_signals
    else:
        log.info("There is no dev split and nothing was held out, so there is no report.")
        folder.save_json("metrics.json", {})
        (folder.path / "report.html").unlink(missing_ok=True)  # it would describe the run that --overwrite replaced
        return as_json({}) if json else ""
    entries = scored(model.name, model, judged)
    entries[0] = replace(entries[0], history=outcome.history, best_epoch=outcome.best_epoch)
    if start:
        start.signals = model.signals  # a server would have fed it the same events, so only the weights are compared
        entries += scored("starting model", start, judged)
        judged = with_overlaps(judged, {"the starting model": start})
    report = report_on(entries, judged, earlier, data.name, split, folder.path)
    return (as_json if json else format_table)(report)
