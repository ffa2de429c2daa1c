"""`kerasrec train`."""

import logging
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kerasrec
from kerasrec import backend
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Engine, Format, Source, as_json, open_data, start_backend
from kerasrec.data.options import ReadOptions
from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write
from kerasrec.settings import Settings, option
from kerasrec.training.options import Run

if TYPE_CHECKING:
    from kerasrec.data.dataset import Dataset
    from kerasrec.data.tables import Impressions
    from kerasrec.training.run import Outcome

MODEL_FILE = "model.keras"

log = logging.getLogger("kerasrec")


@dataclass(frozen=True)
class Options:
    output: str = option("", "The run's folder. The default is a new one under runs/.")
    overwrite: bool = option(False, "Replace a finished run in --output.")


OPTIONS = (Source, Options, Run, Engine, Format, Settings, ReadOptions)


def run(flags: Flags) -> str:
    plan = flags.read(Run)
    flags.read(Settings)  # refuses a bad value before the slow steps
    folder = _folder(flags.read(Options), plan.model)
    data = _data(flags)
    impressions, dev = data.split("train"), None if data.single else data.dev
    start_backend(flags)
    from kerasrec import zoo
    from kerasrec.training.run import train

    _check_writable(folder)
    outcome = train(getattr(zoo, plan.model), impressions, plan, flags.given(Settings))
    with atomic_write(folder / MODEL_FILE) as temporary:
        outcome.model.save(temporary)
    _write_json(folder / "config.json", _configuration(flags, outcome, impressions))
    log.info(f"Saved epoch {outcome.best_epoch} as {folder / MODEL_FILE}")
    return _report(outcome, data.name, impressions, dev, folder, flags.read(Format).json)


def _folder(options: Options, model: str) -> Path:
    if not options.output:
        folders = (Path("runs", f"{model}-{number}") for number in count(1))
        return next(folder for folder in folders if not (folder / MODEL_FILE).exists())
    folder = Path(options.output).expanduser()
    if (folder / MODEL_FILE).exists() and not options.overwrite:
        raise KerasrecError(f"{folder} holds a finished run. Choose another --output, or add --overwrite.")
    return folder


def _check_writable(folder: Path) -> None:
    with atomic_write(folder / ".writable"):
        pass
    (folder / ".writable").unlink()


def _data(flags: Flags) -> "Dataset":
    if flags.given(Source) or flags.given(ReadOptions):
        return open_data(flags)
    log.info("No --data was given, so this trains on a simulated newsroom.")
    return kerasrec.simulate()


def _configuration(flags: Flags, outcome: "Outcome", impressions: "Impressions") -> dict[str, Any]:
    groups: tuple[type, ...] = (Source, Options, Run, Format, ReadOptions)
    return {
        **{name: value for group in groups for name, value in asdict(flags.read(group)).items()},
        **outcome.model.recipe,
        "backend": backend.current(),
        "text_model": outcome.text_model,
        "best_epoch": outcome.best_epoch,
        "data_fingerprint": impressions.fingerprint(),
        "versions": {
            "kerasrec": kerasrec.__version__,
            **{name: version(name) for name in ("keras", backend.current())},
        },
    }


def _report(
    outcome: "Outcome", name: str, impressions: "Impressions", dev: "Impressions | None", folder: Path, json: bool
) -> str:
    from kerasrec.evaluation.reporting import report_on, scored
    from kerasrec.report import format_table

    if dev and dev.clicked is not None:
        judged, earlier, split = dev, impressions, "dev"
    elif outcome.validation:
        note = "There is no labelled dev split. These impressions chose the best epoch, so the figures are optimistic."
        judged = replace(outcome.validation, notes=(*outcome.validation.notes, note))
        earlier, split = outcome.fitted, "held-out part"
    else:
        log.info("There is no dev split and nothing was held out, so there is no report.")
        _write_json(folder / "metrics.json", {})
        (folder / "report.html").unlink(missing_ok=True)  # it would describe the run that --overwrite replaced
        return as_json({}) if json else ""
    entries = scored(outcome.model.name, outcome.model, judged, earlier)
    entries[0] = replace(entries[0], history=outcome.history, best_epoch=outcome.best_epoch)
    report = report_on(entries, judged, earlier, name, split, folder)
    return (as_json if json else format_table)(report)


def _write_json(path: Path, document: dict[str, Any]) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(as_json(document) + "\n", encoding="utf-8")
