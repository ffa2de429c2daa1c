"""The whole export: both formats, the tokenizer and the id tables in one checked folder."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kerasrec
from kerasrec import backend
from kerasrec.errors import KerasrecError
from kerasrec.exporting.folder import new_folder

if TYPE_CHECKING:
    from kerasrec.models.ranker import Ranker

MANIFEST = "export.json"


def export(model: "Ranker", output: str | os.PathLike[str]) -> dict[str, Any]:
    """Writes the news encoder and the scorer as ONNX and as a SavedModel, and checks both against `kerasrec.score`.

    TensorFlow does the work. On another backend it does so in a child process, from a saved copy of the model.

    Args:
        model: A model from the zoo, `kerasrec.ranker` or `kerasrec.load`. It does not change.
        output: A new or empty folder.

    Returns:
        The content of the folder's `export.json`. Its `differences` hold each format's largest difference in a score.

    Raises:
        KerasrecError: if the model cannot be converted, or a score differs by more than 1e-4. Nothing is then written.
    """
    from kerasrec.models.ranker import Ranker

    if not isinstance(model, Ranker):
        raise KerasrecError(f"Export takes a model, such as `kerasrec.load(path)`, not {type(model).__name__}.")
    require_extra()
    path = Path(output).expanduser()
    with new_folder(path) as folder:
        (_write if backend.current() == "tensorflow" else _write_in_child)(model, folder)
    return json.loads((path / MANIFEST).read_text(encoding="utf-8"))


def require_extra() -> None:
    if missing := [name for name in ("onnx", "onnxruntime", "tf2onnx") if not importlib.util.find_spec(name)]:
        raise KerasrecError(f"Export needs {', '.join(missing)}. Install with: pip install {' '.join(missing)}")


def _write(model: "Ranker", folder: Path) -> None:
    from kerasrec.exporting import check, formats, graphs

    model = _in_single_precision(model)
    model.save_assets(str(folder))
    try:
        formats.write(model, folder)
        differences = check.differences(model, {name: load(folder) for name, load in formats.RUNTIMES.items()})
    except (KerasrecError, OSError):
        raise
    except Exception as error:  # TensorFlow, tf2onnx and onnxruntime share no base class
        raise KerasrecError(f"Cannot export {model.name}: {str(error).strip() or repr(error)}") from error
    manifest = {
        "model": model.name,
        "kerasrec": kerasrec.__version__,
        "inputs": graphs.signatures(model),
        "history_length": model.settings.history_length,
        "signals": model.signals.NAMES if model.signals else [],
        "differences": differences,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")


def _in_single_precision(model: "Ranker") -> "Ranker":
    """The model, or for mixed precision a copy that computes in float32: runtimes round 16-bit numbers differently."""
    if all(layer.compute_dtype == "float32" for layer in model.news_encoder.layers):
        return model
    config = json.dumps(model.get_config())
    for policy in "mixed_bfloat16", "mixed_float16":
        config = config.replace(f'"{policy}"', '"float32"')
    copy = type(model).from_config(json.loads(config))
    copy.news_encoder.set_weights(model.news_encoder.get_weights())
    copy.scorer.set_weights(model.scorer.get_weights())
    copy.lexicon, copy.signals = model.lexicon, model.signals
    return copy


def _write_in_child(model: "Ranker", folder: Path) -> None:
    """Keras keeps one backend for the life of a process."""
    with tempfile.TemporaryDirectory() as temporary:
        saved = Path(temporary) / "model.keras"
        model.save(saved)
        command = [sys.executable, "-m", "kerasrec", "export", f"--model={saved}", f"--output={folder}"]
        child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        _, _, message = f"\n{child.stderr}".partition("\nError: ")
        raise KerasrecError(
            message.strip() or f"The export's child process ended with status {child.returncode}: {child.stderr[-500:]}"
        )
