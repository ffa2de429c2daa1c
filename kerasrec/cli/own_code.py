"""The user's own Python file, named by `--code`: its builders and its layers."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from kerasrec.errors import KerasrecError


def source(file: str) -> Path:
    path = Path(file).expanduser()
    if path.suffix != ".py" or not path.is_file():
        raise KerasrecError(f"--code must name a Python file, and {file} is none.")
    return path


def run(file: str) -> ModuleType:
    """Imports the file, which registers its layers with Keras. A fault in it keeps its traceback."""
    path = source(file)
    sys.path.append(str(path.resolve().parent))  # as for a script, it may import its neighbours
    spec = importlib.util.spec_from_file_location("kerasrec_own_code", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def builder(module: ModuleType | None, name: str) -> Callable[..., Any] | None:
    """The function of that name, if the file has one."""
    found = getattr(module, name, None)
    return found if inspect.isfunction(found) else None


def fingerprint(file: str) -> str | None:
    return hashlib.sha256(source(file).read_bytes()).hexdigest()[:16] if file else None
