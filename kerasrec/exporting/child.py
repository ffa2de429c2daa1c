"""Exports in a child process, since Keras keeps one backend, and TensorFlow its devices, for the life of a process."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from kerasrec.errors import KerasrecError

if TYPE_CHECKING:
    from kerasrec.models.ranker import Ranker


def write(model: Ranker, folder: Path, readers: bool) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        saved, code = Path(temporary) / "model.keras", Path(temporary) / "own_layers.py"
        code.write_text(_imports(model), encoding="utf-8")
        model.save(saved)
        command = [
            sys.executable,
            "-m",
            "kerasrec",
            "export",
            f"--model={saved}",
            f"--output={folder}",
            f"--code={code}",
            f"--readers={readers}",
        ]
        child = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if child.returncode:
        _, _, message = f"\n{child.stderr}".partition("\nError: ")
        raise KerasrecError(
            message.strip() or f"The export's child process ended with status {child.returncode}: {child.stderr[-500:]}"
        )


def _imports(model: Ranker) -> str:
    """A program that registers those of the user's layers that the model holds."""
    import keras

    config = json.dumps(model.get_config())
    lines = ["import importlib, runpy, sys", f"sys.path[:0] = {list(map(str, sys.path))!r}"]
    for name, own in keras.saving.get_custom_objects().items():
        if json.dumps(name) not in config:
            continue
        if own.__module__ == "__main__":
            raise KerasrecError(
                f"The export runs in a child process, which cannot import {own.__name__} from your script or notebook. "
                "Move it into a module, or save the model and use `kerasrec export --code=FILE`."
            )
        if own.__module__ == "kerasrec_own_code":  # the file of `--code` has no name to import it by
            lines.append(f"runpy.run_path({sys.modules[own.__module__].__file__!r})")
        else:
            lines.append(f"importlib.import_module({own.__module__!r})")
    return "\n".join(dict.fromkeys(lines))
