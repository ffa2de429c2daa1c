"""Where a run stands, and that as a checkpoint file: arrays and a JSON header, with nothing pickled."""

import json
import math
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write

_VERSION = 2
_ARRAYS = ("start_weights", "best_weights", "random_state", "variables")


@dataclass
class RunState:
    identity: dict[str, Any] = field(default_factory=dict)
    """Everything that decides the run's weights. Only a run with the same identity continues from here."""
    text_model: str = "none"
    epoch: int = 0
    """Finished epochs."""
    step: int = 0
    """Finished steps of the next epoch."""
    loss: float = 0.0
    """The mean loss of those steps."""
    history: dict[str, list[float]] = field(default_factory=dict)
    best_auc: float = -math.inf
    best_epoch: int = 0
    stopped: bool = False
    diverged: bool = False
    start_weights: list[np.ndarray] = field(default_factory=list)
    """Those of a warm start or a trained model, for the report."""
    best_weights: list[np.ndarray] = field(default_factory=list)
    random_state: list[np.ndarray] = field(default_factory=list)
    """The backend's own, after the latest step."""
    variables: list[np.ndarray] = field(default_factory=list)
    """In a checkpoint: the weights, the layers' random state and the optimizer's state."""

    def save(self, path: Path) -> None:
        lists = {name: getattr(self, name) for name in _ARRAYS}
        header = {"version": _VERSION, **vars(self), **{name: len(lists[name]) for name in lists}}
        arrays = {f"{name}_{number}": array for name in lists for number, array in enumerate(lists[name])}
        with atomic_write(path) as temporary:
            np.savez(temporary, allow_pickle=False, header=json.dumps(header).encode(), **arrays)

    @classmethod
    def load(cls, path: Path, arrays: bool = True) -> Self:
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                header = json.loads(saved["header"].item())
                if header.pop("version") != _VERSION:
                    raise ValueError("another version of kerasrec wrote it")
                for name in _ARRAYS:
                    header[name] = [saved[f"{name}_{number}"] for number in range(header[name] if arrays else 0)]
            return cls(**header)
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise KerasrecError(f"{path} cannot be read as a checkpoint. --restart trains from the start.") from error

    def changes(self, identity: dict[str, Any]) -> list[str]:
        """How another run differs from this one."""
        return [
            f"{name} was {self.identity.get(name, 'not given')} and is now {identity.get(name, 'not given')}"
            for name in {**self.identity, **identity}
            if self.identity.get(name) != identity.get(name)
        ]
