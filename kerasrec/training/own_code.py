"""The user's own Python file, named by `--code`: its builders and its layers."""

import ast
import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from kerasrec.errors import KerasrecError
from kerasrec.settings import MODELS

if TYPE_CHECKING:
    from kerasrec.data.log import Impressions
    from kerasrec.models.ranker import Ranker

_PACKAGE = Path(__file__).resolve().parents[1]


def source(file: str) -> Path:
    path = Path(file).expanduser()
    if path.suffix != ".py" or not path.is_file():
        raise KerasrecError(f"--code must name a Python file, and {file} is none.")
    return path


def run(file: str) -> ModuleType:
    """Imports the file, which registers its layers with Keras. A fault in it keeps its traceback."""
    path = source(file).resolve()
    return _imported_once(path, path.read_bytes())


@cache
def _imported_once(path: Path, content: bytes) -> ModuleType:
    sys.path.append(str(path.resolve().parent))  # as for a script, it may import its neighbours
    spec = importlib.util.spec_from_file_location("kerasrec_own_code", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def no_such_model(name: str) -> KerasrecError:
    return KerasrecError(f"--model must be one of {', '.join(MODELS)} or a model in --code, but is {name!r}.")


def name_of(model: str | Callable[..., Any]) -> str:
    if isinstance(model, partial):
        return name_of(model.func)
    return model if isinstance(model, str) else getattr(model, "__name__", getattr(model, "name", "ranker")).strip("<>")


def builder(name: str, code: ModuleType | None, given: Callable[..., Any] | None = None) -> Callable[..., Ranker]:
    """The given function, or else the user's of that name, or else the zoo's."""
    from kerasrec import zoo
    from kerasrec.models.architecture import Architecture
    from kerasrec.models.ranker import Ranker

    own = getattr(code, name, None)
    own = own if inspect.isfunction(own) or isinstance(own, Architecture) else None
    if not (build := given or own or (getattr(zoo, name) if name in MODELS else None)):
        raise no_such_model(name)

    def named(train: Impressions, **settings: Any) -> Ranker:
        model = build(train, **settings)
        if not isinstance(model, Ranker):
            raise KerasrecError(f"{name} must return what `kerasrec.ranker` builds, not {type(model).__name__}.")
        model.name = name
        return model

    named.__wrapped__ = build  # type: ignore[attr-defined]
    return named


def fingerprint(file: str, function: Callable[..., Any] | None = None) -> str | None:
    """A hash of a file, of a builder and its file, and of all the user's own modules that these import."""
    files, parts = [source(file).resolve()] if file else [], []
    while isinstance(function, partial):
        parts.append(repr((function.args, function.keywords)).encode())
        function = function.func
    for each in filter(inspect.isfunction, [function, *getattr(function, "__dict__", {}).values()]):  # or its stages
        if not (home := Path(inspect.getfile(each)).resolve()).is_relative_to(_PACKAGE):
            with suppress(OSError):  # typed at a prompt
                parts.append(inspect.getsource(each).encode())
            files += [home] if home.is_file() and home not in files else []
    roots = [*(str(path.parent) for path in files), *sys.path]
    for path in files:
        parts.append(path.read_bytes())
        files += [found for found in dict.fromkeys(_imported(path, roots)) if found not in files]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16] if parts else None


def _imported(path: Path, roots: list[str]) -> Iterator[Path]:
    """The files that a file's import statements name, but for installed packages. Nothing is run."""
    libraries = {sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()} - {sys.prefix}
    installed = [_PACKAGE, *(Path(folder).resolve() for folder in libraries)]
    for name, level in _imports(path):
        places = [str(folder) for folder in path.parents][level - 1 : level] if level else roots
        for part in filter(None, name.split(".")):
            if not (spec := PathFinder.find_spec(part, places)):
                break
            places = list(spec.submodule_search_locations or [])
            if spec.origin and not any(map(Path(spec.origin).resolve().is_relative_to, installed)):
                yield Path(spec.origin).resolve()


def _imports(path: Path) -> Iterator[tuple[str, int]]:
    """Each imported name, with its number of leading dots."""
    with suppress(SyntaxError, ValueError):  # a compiled module
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, 0) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((f"{node.module or ''}.{alias.name}", node.level) for alias in node.names)
