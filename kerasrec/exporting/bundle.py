"""The whole export: both formats, the tokenizer and the id tables in one checked folder."""

import importlib.util
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import kerasrec
from kerasrec import backend
from kerasrec.errors import KerasrecError
from kerasrec.exporting import child
from kerasrec.exporting.folder import new_folder

if TYPE_CHECKING:
    from kerasrec.models.ranker import Ranker

MANIFEST = "export.json"


def export(model: Ranker, output: str | os.PathLike[str], *, readers: bool = False) -> dict[str, Any]:
    """Writes the news encoder and the scorer as ONNX and as a SavedModel, and checks both against `kerasrec.score`.

    TensorFlow does the work, on the CPU. On another backend, or beside a GPU, it does so in a child process.

    Args:
        model: A model from the zoo, `kerasrec.ranker` or `kerasrec.load`. It does not change.
        output: A new or empty folder.
        readers: Include the ids of the readers that the model knows. Without them, every reader is a stranger.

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
        (_write if _on_tensorflows_cpu() else child.write)(model, folder, readers)
    return json.loads((path / MANIFEST).read_text(encoding="utf-8"))


def require_extra() -> None:
    if missing := [name for name in ("onnx", "onnxruntime", "tf2onnx") if not importlib.util.find_spec(name)]:
        raise KerasrecError(f"Export needs {', '.join(missing)}. Install with: pip install {' '.join(missing)}")


def hide_gpus() -> None:
    """For the command. A GPU would compare in TF32, and would put cuDNN's operations into the graphs."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    backend.select("tensorflow")
    with suppress(RuntimeError):  # TensorFlow has started, so `export` turns to a child process
        backend.import_quietly("tensorflow").config.set_visible_devices([], "GPU")


def _on_tensorflows_cpu() -> bool:
    if backend.current() != "tensorflow":
        return False
    import tensorflow as tf

    return not tf.config.get_visible_devices("GPU")


def _write(model: Ranker, folder: Path, readers: bool) -> None:
    from kerasrec.exporting import check, formats, graphs

    model = _in_single_precision(model)
    _write_assets(model, folder, readers)
    try:
        formats.write(model, folder)
        differences = check.differences(model, {name: load(folder) for name, load in formats.RUNTIMES.items()})
    except KerasrecError, OSError:
        raise
    except Exception as error:  # TensorFlow, tf2onnx and onnxruntime share no base class
        raise KerasrecError(f"Cannot export {model.name}: {str(error).strip() or repr(error)}") from error
    manifest = {
        "model": model.name,
        "kerasrec": kerasrec.__version__,
        "inputs": graphs.signatures(model),
        "outputs": graphs.outputs(model),
        "history_length": model.options.history_length,
        "signals": model.signals.NAMES if model.signals else [],
        "readers": readers,
        "differences": differences,
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")


def _write_assets(model: Ranker, folder: Path, readers: bool) -> None:
    """The tokenizers and the signals as a model's file has them, and the features as plain tables."""
    from kerasrec.features.features import FILE, USER
    from kerasrec.features.kinds import Category, Number

    model.features.save(folder)
    (folder / FILE).unlink()
    if model.signals:
        (model.signals if readers else model.signals.without_readers()).save(folder)
    texts, features = model.features.texts, model.features.items()
    lexicon = {
        "lengths": {name: length for text in texts for name, length in text.lengths.items()},
        "tokenizers": {name: str(number or ".") for number, text in enumerate(texts) for name in text.lengths},
        "tables": {n: x.known if readers or n != USER else [] for n, x in features if isinstance(x, Category)},
        "numbers": {n: {"mean": x.mean or 0, "deviation": x.deviation} for n, x in features if isinstance(x, Number)},
    }
    (folder / "lexicon.json").write_text(json.dumps(lexicon), encoding="utf-8")


def _in_single_precision(model: Ranker) -> Ranker:
    """The model, or for mixed precision a copy that computes in float32: runtimes round 16-bit numbers differently."""
    if all(layer.compute_dtype == "float32" for layer in model.news_encoder.layers):
        return model
    config = json.dumps(model.get_config())
    for policy in "mixed_bfloat16", "mixed_float16":
        config = config.replace(f'"{policy}"', '"float32"')
    copy = type(model).from_config(json.loads(config))
    for name in model.stages.NAMES:
        for old, new in zip(getattr(model, name).layers, getattr(copy, name).layers, strict=True):
            new.set_weights(old.get_weights())
    copy.features, copy.signals = model.features, model.signals
    return copy
