"""The examples in the docs and the docstrings run. A block that needs a download is marked `py`."""

import doctest
import importlib
import re
from functools import partial
from pathlib import Path

import keras
import pandas as pd
import pytest

import kerasrec
from kerasrec.data.writing import write_events, write_mind
from tests.support import ROOT, blocks, newsroom, tiny

PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if blocks(page, "python") and page.name not in ("export.md", "your-model.md")  # these run with their commands
]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("kerasrec/**/*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.fixture
def names(tmp_path, monkeypatch):
    """What examples take for granted, in a folder with the files that they name."""
    monkeypatch.chdir(tmp_path)
    data = newsroom()
    write_mind(data.dev, ".")
    write_events(data.train, "logs")
    model = tiny("live_ranker", kerasrec.load_dataset("logs").train.take(slice(200)))
    Path("runs/monday").mkdir(parents=True)
    model.save("runs/monday/model.keras")
    small = partial(tiny, "lstur_con")
    return {"keras": keras, "kerasrec": kerasrec, "pd": pd, "data": data, "model": model, "lstur_con": small}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, names, capsys):
    for block in blocks(ROOT / page, "python"):
        exec(block, names)
        for promised in re.findall(r"^print\(.*\)  # (.*)", block, re.M):
            assert promised in capsys.readouterr().out


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module, names):
    result = doctest.testmod(importlib.import_module(module), extraglobs=names)
    assert result.attempted
    assert not result.failed


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("zoo/**/*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.S)
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
