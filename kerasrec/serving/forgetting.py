"""Removes a reader from everything that is kept on disk."""

import logging
import shutil
from pathlib import Path

from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write
from kerasrec.models import growth
from kerasrec.models.ranker import Ranker
from kerasrec.reading import caching
from kerasrec.saving.loading import load


def forget(model: Ranker | str | Path | None, user_id: str, *, store: str | Path | None = None) -> bool:
    """Removes a reader's id, vector, signal state and stored events, and returns whether there were any.

    Parsed logs in the cache that hold the reader are deleted too.

    Args:
        model: A model, which is changed in place, or a `.keras` file or a run's folder, which is rewritten.
        user_id: The reader's id in the logs.
        store: A server's store. The servers that run on it follow.
    """
    user_id, held = str(user_id), False
    if isinstance(model, Ranker):
        held = growth.forget(model, user_id)
    elif model is not None:
        held = _forget_in_file(Path(model).expanduser(), user_id)
    caching.forget(user_id)
    if store is not None:
        from kerasrec.store.store import Store  # SQLAlchemy is slow to import

        with Store(store, create=False) as opened:
            held |= opened.forget(user_id) > 0
    return held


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
