"""Opens a saved model."""

import json
import zipfile
from pathlib import Path

import keras

from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker, require_known_format


def load(source: str | Path) -> Ranker:
    """The model in a `.keras` file, whichever backend saved it. No code from the file is run."""
    path = Path(source).expanduser()
    if path.is_dir():
        path /= "model.keras"
    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
    except OSError as error:
        raise KerasrecError(f"Cannot read {path}: {error.strerror}.") from error
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise KerasrecError(f"{path} is not a .keras file, or it was cut short.") from error
    if config.get("registered_name") != keras.saving.get_registered_name(Ranker):
        raise KerasrecError(f"{path} is a Keras model, but not one of kerasrec.")
    require_known_format(config["config"]["format_version"])
    return keras.saving.load_model(path, safe_mode=True)
