"""Imports point one way, and frameworks stay where they belong."""

import ast
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "kerasrec"
LEVELS = [
    {"errors", "cache"},
    {"files", "settings", "backend", "presets", "monitoring"},
    {"data", "store"},
    {"reading", "text", "signals", "distribution"},
    {"features"},
    {"batching", "layers"},
    {"models"},
    {"evaluation", "saving"},
    {"zoo", "report"},
    {"serving", "exporting"},
    {"training"},
    {"cli"},
    {"__main__", "__init__"},
]
LEVEL = {name: level for level, names in enumerate(LEVELS) for name in names}
FRAMEWORKS = {
    "tensorflow": {"batching/dataset.py", "backend.py", "distribution", "exporting"},
    "jax": {"backend.py", "distribution"},
    "torch": {"backend.py", "distribution"},
    "keras_nlp": {"text"},
}


def imports(node):
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


@pytest.mark.parametrize("file", sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")))
def test_imports(file):
    part = file.split("/")[0].removesuffix(".py")
    for name in imports(ast.parse((PACKAGE / file).read_text(encoding="utf-8"))):
        top, second, *_ = *name.split("."), ""
        assert (top, second) != ("keras", "src")
        assert top != "pickle"
        if top in FRAMEWORKS:
            assert file.startswith(tuple(FRAMEWORKS[top])), name
        if top == "keras":
            assert part not in ("data", "reading", "signals", "features", "batching", "report"), name
        if (
            top == "kerasrec" and second in LEVEL and second != part and not file.endswith("_encoders.py")
        ):  # the zoo's, by kind
            assert LEVEL[second] < LEVEL[part], name


@pytest.mark.parametrize("file", sorted((PACKAGE / "zoo").glob("*.py")), ids=lambda path: path.name)
def test_a_paper_shows_none_of_the_engine(file):
    assert not re.findall(r"\b(?:pack|lane|span)(?:s|ed)?\b", file.read_text(encoding="utf-8"), re.I)
