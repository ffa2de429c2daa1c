"""The commands of the README and the guides, as written, on small simulated logs and with tiny models."""

import json
import re
import shlex
import subprocess
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from fastapi.testclient import TestClient

import kerasrec
from kerasrec.data.writing import write_events, write_mind
from kerasrec.serving.app import create_app
from kerasrec.serving.service import Service
from kerasrec.serving.store import Store
from tests.support import ROOT, TINY, blocks, newsroom


def commands(page):
    """The words of each command in a page, once a shell has expanded its variables and loops."""
    script = 'pip() { :; }; kerasrec() { echo "${*@Q}"; }; curl() { echo curl "${*@Q}"; }\n'
    script += "".join(blocks(ROOT / page, "sh"))
    return [shlex.split(line) for line in subprocess.check_output(["bash", "-c", script], text=True).splitlines()]


@pytest.fixture
def run(command, tiny_backbone, monkeypatch):
    monkeypatch.setattr("kerasrec.text.pretrained.MULTILINGUAL", tiny_backbone)
    monkeypatch.setattr("kerasrec.training.warm_start._LEAST_STEPS", 1)
    monkeypatch.setattr("kerasrec.models.architecture.WARM_PROJECTION", 8)
    train, dev = newsroom().train.take(slice(60)), newsroom().dev.take(slice(30))
    for folder, log in (
        ("MINDsmall/train", train),
        ("MINDlarge/train", train),
        ("MINDsmall/dev", dev),
        ("MINDlarge/test", replace(dev, clicked=None)),
    ):
        write_mind(log, folder)

    def run(*words):
        if words[0] == "train":
            flags = dict(word[2:].partition("=")[::2] for word in words[1:])
            sizes = {} if "init" in flags else TINY.get(flags.get("model"), TINY["lstur_con"])
            words = (*words, "--epochs=1", *(f"--{name}={size}" for name, size in sizes.items()))
        status, out, err = command(*words)
        assert status == 0, err
        return out, err

    return run


def test_the_readme(run):
    for words in commands("README.md"):
        run(*words)
    assert zipfile.ZipFile("prediction.zip").namelist() == ["prediction.txt"]


def test_a_researcher(run, command):
    (code,) = blocks(ROOT / "docs/research.md", "python")
    Path("recency.py").write_text(code)
    printed = {words[0]: run(*words)[0] for words in commands("docs/research.md")}
    assert re.findall(r"\| (lstur.*?)(?: \(kept.*?)? +\| +(\d)", printed["compare"]) == [
        ("lstur_con", "3"),
        ("lstur_con long_term=False", "3"),
    ]
    assert kerasrec.load("runs/recency").user_encoder.get_layer("user_projection")  # it was warm started
    assert len(zipfile.ZipFile("prediction.zip").read("prediction.txt").splitlines()) == 30
    for model, message in ("keras", "model in --code"), ("other", "must return"):
        Path("wrong.py").write_text("import keras\ndef other(train, **settings): pass")
        assert message in command("train", "--code=wrong.py", f"--model={model}")[2]
    assert not Path("runs/other-1").exists()
    keras.saving.get_custom_objects().pop("recency>FadingMean")
    assert "needs 'FadingMean'" in command("evaluate", "--model=runs/recency", "--data=MINDsmall")[2]
    assert "Python file" in command("train", "--code=missing.py")[2]


def test_a_publisher(run):
    log, tuesday = newsroom().train, np.datetime64("2024-03-18")
    write_events(log.take(np.flatnonzero(log.times < tuesday)), "logs")
    *first, serve, rank, events, articles, update = commands("docs/publishing.md")
    for words in first:
        run(*words)

    flags = dict(word[2:].split("=") for word in serve[1:])
    with closing(Store(flags["store"])) as store:
        service = Service(kerasrec.Recommender(flags["model"], flags["articles"]), store)
        client = TestClient(
            create_app(service, timezone="Europe/Oslo"), "http://127.0.0.1:8000", client=("127.0.0.1", 50000)
        )
        for _, address, _, body in rank, events, articles:
            answer = client.post(f"http://{address}", json=json.loads(body))
            assert (answer.status_code, answer.json()["unknown"]) == (200, [])
        local = "2024-03-18T10:00"
        client.post("/articles", json={"articles": [{"id": "N9001", "title": "Ny vej", "published": local}]})
        assert service.recommender.published("N9001") == np.datetime64("2024-03-18T09:00")

    write_events(log, "logs")
    out, err = run(*update)
    assert "starting model" in out
    assert "signals" not in err  # they went on from where they stood
    assert kerasrec.load("runs/tuesday").signals.until == log.times.max()
    (judged,) = re.findall(r"held-out part: (\d+) impressions", out)
    assert int(judged) == round(0.1 * (log.times > kerasrec.load("runs/monday").trained_until).sum())
    assert "too high" not in out
    assert "too high" in " ".join(run("evaluate", "--model=runs/tuesday", "--data=logs")[0].split())
