"""The examples in the docs and the docstrings run. A block that needs a download or real data is marked `py`."""

import doctest
import importlib
import re
from pathlib import Path

import keras
import pytest

from kerasrec import layers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "docs/models.md", ROOT / "docs/api.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.S), {}
    assert blocks
    for block in blocks:
        exec(block, names)


@pytest.mark.parametrize("name", layers.__all__)
def test_layer_docstrings(name):
    result = doctest.testmod(importlib.import_module(getattr(layers, name).__module__), extraglobs={"keras": keras})
    assert result.attempted
    assert not result.failed


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("zoo/**/*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
