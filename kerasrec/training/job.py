"""`kerasrec.train`: from a model's name and a data set to a trained model and its report.

Importing this module imports no framework, so that the command can refuse bad options and files at once.
"""

import importlib.util
import logging
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from kerasrec.distribution import Cluster
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import MODELS
from kerasrec.training import own_code
from kerasrec.training.folder import RunFolder
from kerasrec.training.options import Output, Run

if TYPE_CHECKING:
    from kerasrec.data.dataset import Dataset
    from kerasrec.distribution.replicas import Replicas
    from kerasrec.models.ranker import Ranker


@dataclass(frozen=True)
class TrainedRun:
    model: Ranker
    """With the best epoch's weights."""
    report: dict[str, Any] = field(repr=False)
    """What `metrics.json` holds. It is empty if nothing was held out, and in every process but the first."""
    config: dict[str, Any] = field(repr=False)
    """What `config.json` holds."""
    folder: Path | None


@overload
def train(model: Any = None, data: Any = None, *, seeds: None = None, **options: Any) -> TrainedRun: ...
@overload
def train(model: Any = None, data: Any = None, *, seeds: Iterable[int], **options: Any) -> list[TrainedRun]: ...
def train(model: Any = None, data: Any = None, *, seeds: Iterable[int] | None = None, **options: Any) -> Any:
    """Does what `kerasrec train` does: builds a model, warm starts it, trains with early stopping, and reports.

    It writes no file of the run unless `output` names a folder.

    Args:
        model: A name in the zoo, or a function from a training log and settings to a model.
        data: A `Dataset`, or what `load_dataset` takes. Without it, a simulated newsroom.
        seeds: Train once for each, in `output/seed-N`, and return a list of runs.
        **options: The command's flags, and Keras `callbacks`. `init` may be a loaded model, which does not change.
            Any other name is a setting for the model's builder.

    Example:
        >>> run = kerasrec.train("nrms", data, epochs=0, heads=2)
        >>> run.model.name, 0 < run.report["auc"] < 1, run.folder
        ('nrms', True, None)
    """
    from kerasrec.distribution.replicas import Stopped

    try:
        runs = Job.checked(model, data, seeds, options).run()
    except Stopped as stop:  # the run has been saved, so the signal can have its usual effect
        signal.raise_signal(stop.signal)
        raise
    return runs[0] if seeds is None else runs


@dataclass(frozen=True)
class Job:
    """A call of `train`, with its options sorted and checked."""

    builder: Callable[..., Ranker] | None
    """`None` stands for the one that `plan.model` names."""
    data: Dataset
    read: Callable[..., Dataset] | None
    """Reads the data again with other options, if it came from files."""
    init: Ranker | str | None
    code: str
    seeds: tuple[int, ...] | None
    plan: Run
    output: Output
    cluster: Cluster
    reading: dict[str, Any]
    settings: dict[str, Any]
    given: dict[str, Any]
    """The fields of `plan` that were chosen."""
    callbacks: Sequence[Any]
    default_folder: Path | None = None
    """Where a run with no `output` gets a numbered folder. `None` keeps it in memory."""
    record: Mapping[str, Any] = field(default_factory=dict)
    """Further entries for `config.json`."""
    peers: Replicas | None = None
    """The processes of `cluster`, already joined, if there are several."""

    @classmethod
    def checked(cls, model: Any, data: Any, seeds: Iterable[int] | None, options: Mapping[str, Any]) -> Self:
        """Refuses what it can before the slow steps. `data` may also be a function from reading options to it."""
        rest = {name: os.fspath(value) if isinstance(value, os.PathLike) else value for name, value in options.items()}
        init, code, callbacks = rest.pop("init", None) or None, rest.pop("code", ""), rest.pop("callbacks", ())
        tables: dict[str, Any] = {name: rest.pop(name) for name in ("articles", "events") if name in rest}
        given, output, cluster, reading = (_take(rest, group) for group in (Run, Output, Cluster, ReadOptions))
        if hasattr(model, "get_weights") or not (model is None or isinstance(model, str) or callable(model)):
            raise KerasrecError("`model` must be a name in the zoo or a builder. Give a trained model as `init`.")
        given |= {"model": own_code.name_of(model)} if model else {}
        given |= {"init": init if isinstance(init, str) else init.name} if init else {}
        builder, plan, seeds = model if callable(model) else None, Run(**given), None if seeds is None else tuple(seeds)
        if code:
            own_code.source(code)
        elif not (builder or init or plan.model in MODELS):
            raise own_code.no_such_model(plan.model)
        _check_seeds(seeds, given)
        folders, devices = Output(**output), Cluster(**cluster)
        if folders.output and not folders.overwrite and seeds is None:
            RunFolder(Path(folders.output).expanduser(), folders.restart).require_free()
        if folders.tensorboard and not importlib.util.find_spec("tensorboard"):
            raise KerasrecError("--tensorboard needs TensorBoard. Install it with: pip install tensorboard")
        record = {name: os.fspath(path) for name, path in {"data": data, **tables}.items() if _is_path(path)}
        with ExitStack() as on_fault:  # a host waits only minutes for the others to join, and reading may take longer
            peers = on_fault.enter_context(devices.join()) if devices.has_peers else None
            data, read = _opened(data, tables, reading)
            _ = data.split("train"), data.single or data.dev  # a fault in the files should not wait for the slow steps
            on_fault.pop_all()
        groups = plan, folders, devices, reading, rest, given
        return cls(builder, data, read, init, code, seeds, *groups, callbacks, record=record, peers=peers)

    def run(self) -> list[TrainedRun]:
        from kerasrec.training.pipeline import run_seeds

        return run_seeds(self)

    def with_seed(self, seed: int) -> Self:
        output = self.output.output and str(Path(self.output.output, f"seed-{seed}"))
        return replace(self, plan=replace(self.plan, seed=int(seed)), output=replace(self.output, output=output))


def _take(options: dict[str, Any], group: type) -> dict[str, Any]:
    return {each.name: options.pop(each.name) for each in fields(group) if each.name in options}


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _check_seeds(seeds: tuple[int, ...] | None, given: Mapping[str, Any]) -> None:
    if seeds is not None and ("seed" in given or not seeds or len(set(seeds)) < len(seeds)):
        raise KerasrecError("--seeds takes distinct numbers, such as 0,1,2, in place of --seed.")
    for seed in seeds or ():
        Run(seed=seed)


def _opened(
    data: Any, tables: Mapping[str, Any], reading: Mapping[str, Any]
) -> tuple[Dataset, Callable[..., Dataset] | None]:
    from kerasrec.data.dataset import Dataset
    from kerasrec.data.simulation import simulate
    from kerasrec.reading.loading import load_dataset

    if isinstance(data, Dataset):
        if unused := [*tables, *reading]:
            raise KerasrecError(f"A Dataset has been read already. Give {', '.join(unused)} to `load_dataset`.")
        return data, None
    if data is None and not (tables or reading):
        logging.getLogger("kerasrec").warning("No --data was given, so this trains on a simulated newsroom.")
        return simulate(), None
    if not (data is None or callable(data) or _is_path(data)):
        raise KerasrecError(f"`data` must be a whole Dataset or a path, not {type(data).__name__}.")
    read = data if callable(data) else partial(load_dataset, data, **tables, **reading)
    return read(), read
