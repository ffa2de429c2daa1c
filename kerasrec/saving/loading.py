"""Opens a saved model: a file, a preset, or a file on the Hugging Face Hub."""

import importlib
import re
from pathlib import Path

import keras

from kerasrec import presets
from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker, require_known_format
from kerasrec.saving.archive import read_config
from kerasrec.text import hub


def load(source: str | Path) -> Ranker:
    """The model in a `.keras` file, whichever backend saved it. No code from the file is run.

    Args:
        source: A file, a run's folder, a preset such as `lstur_con.mind_sample`, or `hf://owner/repo/file.keras`.
    """
    importlib.import_module("kerasrec.zoo")  # which registers the papers' layers and the migrations
    path = locate(str(source))
    config = read_config(path)
    if config.get("registered_name") != keras.saving.get_registered_name(Ranker):
        raise KerasrecError(f"{path} is a Keras model, but not one of kerasrec.")
    try:
        require_known_format(config["config"]["format_version"])
        return keras.saving.load_model(path, safe_mode=True)
    except KerasrecError:
        raise
    except Exception as error:  # Keras, h5py and zipfile each have their own
        while error.__cause__ or error.__context__:
            error = error.__cause__ or error.__context__  # type: ignore[assignment]
        if unknown := re.match(r"Could not locate (?:class|function) ('.+?')", str(error)):
            cause = f"it needs {unknown[1]}, which has not been imported. Import its file, or name that with --code."
        else:
            cause = f"it is damaged, or it holds code. {str(error)[:300]}"
        raise KerasrecError(f"Cannot load {path}: {cause}") from error


def locate(source: str) -> Path:
    if source.startswith("hf://"):
        return _download(source)
    path = Path(source).expanduser()
    if source in presets.index() and not path.is_file() and not (path / "model.keras").exists():
        return presets.verified_path(source)
    return path / "model.keras" if path.is_dir() else path


def _download(address: str) -> Path:
    parts = address.removeprefix("hf://").split("/", 2)
    if len(parts) < 3:
        raise KerasrecError(f"{address} must have the form hf://owner/repo/file.keras.")
    repository, file = "/".join(parts[:2]), parts[2]
    try:
        hub.files(repository)
    except hub.Unreachable:
        if path := hub.cached(repository, file):
            return path
        raise
    return hub.download(repository, file)
