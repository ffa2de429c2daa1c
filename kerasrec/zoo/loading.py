"""Opens a saved model: a file, a preset, or a file on the Hugging Face Hub."""

import json
import re
import zipfile
from pathlib import Path

import keras

from kerasrec import presets
from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker, require_known_format


def load(source: str | Path) -> Ranker:
    """The model in a `.keras` file, whichever backend saved it. No code from the file is run.

    Args:
        source: A file, a run's folder, a preset such as `lstur_con.mind_sample`, or `hf://owner/repo/file.keras`.
    """
    path = _locate(str(source))
    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
        is_ranker = config.get("registered_name") == keras.saving.get_registered_name(Ranker)
    except OSError as error:
        raise KerasrecError(f"Cannot read {path}: {error.strerror}. `kerasrec zoo` lists the presets.") from error
    except (zipfile.BadZipFile, KeyError, ValueError, AttributeError) as error:
        raise KerasrecError(f"{path} is not a .keras file, or it was cut short.") from error
    if not is_ranker:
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


def _locate(source: str) -> Path:
    if source.startswith("hf://"):
        return _download(source)
    path = Path(source).expanduser()
    if source in presets.index() and not path.is_file() and not (path / "model.keras").exists():
        return presets.verified_path(source)
    return path / "model.keras" if path.is_dir() else path


def _download(address: str) -> Path:
    import huggingface_hub

    parts = address.removeprefix("hf://").split("/", 2)
    if len(parts) < 3:
        raise KerasrecError(f"{address} must have the form hf://owner/repo/file.keras.")
    try:
        return Path(huggingface_hub.hf_hub_download("/".join(parts[:2]), parts[2]))
    except Exception as error:  # the client's errors share no base class
        raise KerasrecError(f"Cannot download {address}: {str(error).strip().splitlines()[0]}") from error
