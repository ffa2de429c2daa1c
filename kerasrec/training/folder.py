"""A run's folder: whether it may be used, and which of its files are the run's own."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write
from kerasrec.training.state import RunState

if TYPE_CHECKING:
    import keras

MODEL = "model.keras"
RESULTS = (MODEL, "config.json", "metrics.json", "report.html")

# `atomic_write` keeps a name's last two suffixes, so what a killed run left half written is known by the first of them.
_CHECKPOINT, _NEW_MODEL = "run.checkpoint.npz", ".model.checkpoint.keras"
_LEFTOVERS = (".partial-*.checkpoint.npz", ".partial-*.checkpoint.keras", _NEW_MODEL)
_LOCK = ".run.lock"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    restart: bool = False
    """Pay no heed to a checkpoint in the folder."""

    @classmethod
    def numbered(cls, stem: Path, identity: dict[str, Any], restart: bool) -> Self:
        """Of `stem-1`, `stem-2` and so on, the one that holds this run unfinished, or else the first unused one."""
        for path in sorted(stem.parent.glob(f"{stem.name}-*/{_CHECKPOINT}")):
            with suppress(KerasrecError):
                if not RunState.load(path, arrays=False).changes(identity):
                    return cls(path.parent, restart)
        folders = (cls(Path(f"{stem}-{number}")) for number in count(1))
        return next(folder for folder in folders if not (folder.unfinished or folder.results))

    @property
    def checkpoint(self) -> Path:
        return self.path / _CHECKPOINT

    @property
    def unfinished(self) -> bool:
        return not self.restart and os.path.exists(self.checkpoint)  # noqa: PTH110 (pathlib's raises without access)

    @property
    def results(self) -> list[str]:
        """The files in the folder that a run would replace."""
        return [name for name in RESULTS if os.path.exists(self.path / name)]  # noqa: PTH110

    def require_free(self) -> None:
        if self.results and not self.unfinished:
            held = "a finished run" if MODEL in self.results else " and ".join(self.results)
            raise KerasrecError(f"{self.path} holds {held}. Choose another --output, or add --overwrite.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes the folder, checks that it takes data, and keeps other runs out of it."""
        from filelock import FileLock, Timeout

        made, lock = not os.path.exists(self.path), FileLock(self.path / _LOCK, blocking=False)  # noqa: PTH110
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.path) as probe:
                probe.write(b"kerasrec")
        except OSError as error:
            raise KerasrecError(f"Cannot write in {self.path}: {error.strerror}. Change --output.") from error
        try:
            lock.acquire()
        except Timeout:
            raise KerasrecError(f"Another run is training in {self.path}. Choose another --output.") from None
        except OSError, NotImplementedError:
            pass  # some network file systems have no locks
        try:
            for leftover in [path for pattern in _LEFTOVERS for path in self.path.glob(pattern)]:
                leftover.unlink()
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file, and there the lock removes its own
                (self.path / _LOCK).unlink()
            lock.release()
            if made and not any(self.path.iterdir()):  # the run failed before it saved anything
                self.path.rmdir()

    def state(self, identity: dict[str, Any]) -> RunState:
        """Where this run stands: at its checkpoint, or at the start."""
        if not self.unfinished:
            return RunState(identity)
        state = RunState.load(self.checkpoint)
        if changes := state.changes(identity):
            raise KerasrecError(
                f"{self.path} holds an unfinished run that differs: {'; '.join(changes)}. "
                "Repeat its command to continue it, choose another --output, or add --restart to discard it."
            )
        return state

    def require_room(self, checkpoint_bytes: int) -> None:
        """Refuses a disk that cannot hold a checkpoint beside the one that it replaces."""
        needed = 2 * checkpoint_bytes - (self.checkpoint.stat().st_size if self.checkpoint.exists() else 0)
        if (free := shutil.disk_usage(self.path).free) < needed:
            raise KerasrecError(
                f"The run needs {needed / 1e6:,.1f} MB in {self.path}, but its disk has {free / 1e6:,.1f} MB free."
            )

    def save_model(self, model: keras.Model) -> None:
        with atomic_write(self.path / _NEW_MODEL) as temporary:
            model.save(temporary)
        try:
            (self.path / _NEW_MODEL).replace(self.path / MODEL)
        except OSError as error:
            raise KerasrecError(f"Cannot write {self.path / MODEL}: {error.strerror}.") from error

    def save_json(self, name: str, document: dict[str, Any]) -> None:
        with atomic_write(self.path / name) as temporary:
            temporary.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n", encoding="utf-8")

    def finish(self) -> None:
        """Removes the checkpoint, which would keep the vectors of readers who are later forgotten."""
        self.checkpoint.unlink(missing_ok=True)
