"""The user's own Python file, named by `--code`: its builders and its layers."""

import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from kerasrec.errors import KerasrecError
from kerasrec.settings import MODELS

if TYPE_CHECKING:
    from kerasrec.data.log import Impressions
    from kerasrec.models.ranker import Ranker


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


def no_such_model(name: str) -> KerasrecError:
    return KerasrecError(f"--model must be one of {', '.join(MODELS)} or a function in --code, but is {name!r}.")


def builder(name: str, code: ModuleType | None) -> Callable[..., "Ranker"]:
    """The user's function of that name, or else the zoo's."""
    from kerasrec import zoo
    from kerasrec.models.ranker import Ranker

    own = getattr(code, name, None)
    if not (inspect.isfunction(own) or name in MODELS):
        raise no_such_model(name)
    build = own if inspect.isfunction(own) else getattr(zoo, name)

    def named(train: "Impressions", **settings: Any) -> Ranker:
        model = build(train, **settings)
        if not isinstance(model, Ranker):
            raise KerasrecError(f"{name} must return what `kerasrec.ranker` builds, not {type(model).__name__}.")
        model.name = name
        return model

    return named


def fingerprint(file: str) -> str | None:
    return hashlib.sha256(source(file).read_bytes()).hexdigest()[:16] if file else None
