"""The commands of the README and the guides, as written, on small simulated logs and with tiny models."""

import json
import re
import shlex
import shutil
import subprocess
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

import kerasrec
from kerasrec.data.writing import write_events, write_mind
from tests.support import OWN, ROOT, TINY, blocks, newsroom


def commands(page):
    """The words of each command in a page, once a shell has expanded its variables and loops."""
    script = 'pip() { :; }; kerasrec() { echo "${*@Q}"; }; curl() { echo curl "${*@Q}"; }\n'
    script += 'cp() { echo cp "${*@Q}"; }\n'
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
        if words[0] in ("train", "evaluate") and not any(word.startswith("--questions") for word in words):
            words = (*words, "--questions=0")
        status, out, err = command(*words)
        assert status == 0, err
        return out, err

    return run


def test_the_readme(run):
    for words in commands("README.md"):
        run(*words)
    assert zipfile.ZipFile("prediction.zip").namelist() == ["prediction.txt"]


def test_a_researcher(run, command):
    code = ROOT / "tests/journeys/recency.py"
    printed = {words[0]: run(*words)[0] for words in commands("docs/research.md")}
    assert re.findall(r"\| (lstur.*?)(?: \(kept.*?)? +\| +(\d)", printed["compare"]) == [
        ("lstur_con", "3"),
        ("lstur_con long_term=False", "3"),
    ]
    run("train", f"--code={code}", "--model=recency", "--data=MINDsmall", "--output=runs/recency")
    assert kerasrec.load("runs/recency").user_encoder.get_layer("user_projection")  # it was warm started
    assert len(zipfile.ZipFile("prediction.zip").read("prediction.txt").splitlines()) == 30
    for model, message in ("keras", "model in --code"), ("other", "must return"):
        Path("wrong.py").write_text("import keras\ndef other(train, **settings): pass")
        assert message in command("train", "--code=wrong.py", f"--model={model}")[2]
    assert not Path("runs/other-1").exists()
    keras.saving.get_custom_objects().pop("recency>FadingMean")
    assert "needs 'FadingMean'" in command("evaluate", "--model=runs/recency", "--data=MINDsmall")[2]
    assert "Python file" in command("train", "--code=missing.py")[2]


@pytest.mark.parametrize("name", OWN)
def test_a_users_own_model(run, name, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", keras.backend.backend())  # so that the export's choice is undone
    code, train = (
        blocks(ROOT / "docs/your-model.md", "python")[OWN.index(name)],
        commands("docs/your-model.md")[OWN.index(name)],
    )
    assert code.count("\n") <= 40
    Path(f"{name}.py").write_text(code)

    def write(log):
        write_events(log, "logs")
        articles, events = (pd.read_csv(f"logs/{table}.csv") for table in ("articles", "events"))
        vectors = np.random.default_rng(0).normal(size=(len(articles), 3)).round(2).tolist()
        articles.assign(llm=vectors).drop(columns=["title"] * (name == "vectors")).to_csv("logs/articles.csv")
        events.assign(device=np.where(events.impression_id % 2, "phone", "desk")).to_csv("logs/events.csv")

    log = newsroom().train
    write(log.take(slice(80)))
    assert "Next click" in run(*train, "--questions=3")[0]
    write(log.take(slice(160)))
    run("train", f"--init=runs/{name}", "--data=logs", "--dev_share=0", "--output=runs/next")
    first, model, data = kerasrec.load(f"runs/{name}"), kerasrec.load("runs/next"), kerasrec.load_dataset("logs")
    assert model.seen_until > first.seen_until

    asked = data.dev.take(data.dev.histories.lengths.argmax(keepdims=True))
    ids, clicks = asked.articles.ids, asked.histories.positions()
    history = [
        {"id": ids[row], "time": time}
        for row, time in zip(asked.histories[0], asked.history_times[clicks], strict=True)
    ]
    context = {"context": {"device": asked.attributes["device"][0].as_py()}} if name == "vectors" else {}
    reader = {"user": asked.user_ids[asked.users[0]], "time": asked.times[0], **context}
    ranked = kerasrec.Recommender(model, "logs/articles.csv", shortlist=16).rank(
        ids[asked.candidates[0]], history, **reader
    )
    np.testing.assert_allclose([x.score for x in ranked], np.sort(kerasrec.score(model, asked))[::-1], atol=1e-4)
    assert max(json.loads(run("export", "--model=runs/next", "--json")[0])["differences"].values()) < 1e-4


def test_a_publisher(run, monkeypatch):
    log = newsroom().train
    shift = np.datetime64(int(time.time()), "s") - log.times.max().astype("datetime64[s]")  # so that the log ends now
    log = replace(
        log, times=log.times + shift, articles=replace(log.articles, published=log.articles.published + shift)
    )
    on_tuesday = log.times >= np.datetime64("2024-03-18") + shift
    write_events(log.take(np.flatnonzero(~on_tuesday)), "logs")
    *first, ship, serve, ask, show, click, add, remove, update, renew, compare = commands("docs/publishing.md")
    for words in first:
        run(*words)
    shutil.copy(*ship[1:])

    def while_serving(client):
        def curl(words, request="", clicked=""):
            _, address, flag, value = [*words, "--request", "GET"][:4]
            body = (
                json.loads(value.replace("REQUEST", request).replace("CLICKED", clicked)) if flag == "--json" else None
            )
            return client.request("POST" if body else value, f"http://{address}", json=body).raise_for_status().json()

        def catalogue():
            return {x["id"]: x for x in curl(["", "127.0.0.1:8000/articles?k=100&search=N4"])["articles"]}

        requests, events = {}, []
        for row in np.flatnonzero(on_tuesday):
            shown, reader = log.articles.ids[log.candidates[row]], log.user_ids[log.users[row]]
            event = {"user": reader, "shown": list(shown), "clicked": list(shown[log.labels[row]])}
            if reader not in requests:  # each reader's first list is asked of the server
                ranked = client.post("/rank", json={"user": reader, "candidates": event["shown"]}).json()
                event["request"] = requests[reader] = ranked["request"]
            events.append({**event, "time": f"{log.times[row]}Z"})
        client.post("/events", json={"events": events}).raise_for_status()
        answer = curl(ask)
        read = answer["articles"][0]["id"]
        assert [curl(words, answer["request"], read)["count"] for words in (show, click, click, add)] == [1, 1, 0, 1]
        assert "N4" in catalogue()
        curl(remove)
        client.post("/articles", json={"articles": [{"id": "N4b", "title": "Ny vej", "published": "2024-03-18T10:00"}]})

        run(*update)
        tuesday = kerasrec.load("runs/tuesday")
        assert tuesday.trained_until > log.times[~on_tuesday].max()
        assert tuesday.signals.until >= log.times.max()
        assert kerasrec.load_dataset("server.sqlite").articles.published[-1] == np.datetime64("2024-03-18T09:00")
        served, deadline = client.get("/health").json()["models"], time.monotonic() + 120
        shutil.copy(*renew[1:])
        while client.get("/health").json()["models"] == served:
            assert read not in [article["id"] for article in curl(ask)["articles"]]
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert "N4" not in catalogue()
        experiments.extend(curl(compare))

    def run_server(server, sockets):
        with TestClient(server.config.app, "http://127.0.0.1:8000", client=("127.0.0.1", 50000)) as client:
            while_serving(client)

    experiments = []
    monkeypatch.setattr("uvicorn.Server.run", run_server)
    run(*serve, "--port=0", "--timezone=Europe/Oslo")
    ((ours, most_read),) = (experiment["models"] for experiment in experiments)
    assert (ours["model"], most_read["model"]) == ("live_ranker", "most_read")
    assert ours["shown"] + most_read["shown"] == len(set(log.users[on_tuesday])) + 1
    assert most_read["difference_interval"][0] < most_read["difference"] < most_read["difference_interval"][1]

    write_events(log, "logs")
    out, err = run("train", "--init=runs/monday", "--data=logs", "--dev_share=0", "--output=runs/files")
    assert "starting model" in out
    assert "signals" not in err  # they went on from where they stood
    assert kerasrec.load("runs/files").signals.until == log.times.max()
    (judged,) = re.findall(r"held-out part: (\d+) impressions", out)
    assert int(judged) == round(0.1 * (log.times > kerasrec.load("runs/monday").trained_until).sum())
    assert "too high" not in out
    assert "too high" in " ".join(run("evaluate", "--model=runs/files", "--data=logs")[0].split())
