"""Removes a reader from everything that is kept on disk."""

import logging
import shutil
from pathlib import Path

from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write
from kerasrec.models import growth
from kerasrec.models.ranker import Ranker
from kerasrec.saving.loading import load
from kerasrec.serving.store import forget_reader


def forget(model: Ranker | str | Path | None, user_id: str, *, store: str | Path | None = None) -> bool:
    """Removes a reader's id, vector, signal state and stored events, and returns whether there were any.

    Args:
        model: A model, which is changed in place, or a `.keras` file or a run's folder, which is rewritten.
        user_id: The reader's id in the logs.
        store: A server's store.
    """
    user_id, held = str(user_id), False
    if isinstance(model, Ranker):
        held = growth.forget(model, user_id)
    elif model is not None:
        held = _forget_in_file(Path(model).expanduser(), user_id)
    return (store is not None and forget_reader(store, user_id) > 0) or held


def _forget_in_file(path: Path, user_id: str) -> bool:
    if path.is_dir():
        path /= "model.keras"
    if not path.is_file():
        raise KerasrecError(f"There is no file {path}. Name a .keras file of your own; presets hold no readers.")
    for checkpoint in path.parent.glob("*.checkpoint.npz"):
        logging.getLogger("kerasrec").warning(f"{checkpoint} is an unfinished run, which may hold the reader too.")
    model = load(path)
    if held := growth.forget(model, user_id):
        with atomic_write(path) as temporary:
            shutil.copymode(path, temporary)
            model.save(temporary)
    return held
