import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import httpx
import pytest

from kerasrec import Recommender
from kerasrec.serving.store import Store
from tests.cli.conftest import command  # noqa: F401
from tests.support import INPUTS, clean

ARTICLES = f"--articles={INPUTS / 'same/clean/news.tsv'}"


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.keras"
    model.save(path)
    return f"--model={path}"


def test_recommend_prints_json_or_a_table(command, saved, model):  # noqa: F811
    flags = saved, ARTICLES, "--history=N4, N10,gone", "--k=3", "--pin=N9", "--block=N1,N2", "--explain"
    expected = Recommender(model, clean().articles).recommend(["N4", "N10"], 3, pin=["N9"], block=["N1", "N2"])
    status, output, errors = command("recommend", *flags, "--json")
    assert (status, errors) == (0, "Not in the catalogue, so passed over: gone.\n")
    assert [(row["id"], row["score"]) for row in json.loads(output)] == [(row.id, row.score) for row in expected]
    table = command("recommend", *flags)[1]
    assert all(text in table for text in ("helps sleep (pinned)", expected[2].title, "because you read: "))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend", ARTICLES], "--model is required"),
        (["recommend", "--model=m", ARTICLES, "--history=4,10"], "Its ids look like 'N1'"),
        (["recommend", "--diversity=2"], "between 0 and 1"),
        (["serve", "--token_file=missing"], "Cannot read missing"),
        (["serve", "--port=0", "--model=m", ARTICLES, "--store=."], "Cannot use the store"),
    ],
)
def test_faults_are_one_message(command, arguments, message):  # noqa: F811
    status, output, errors = command(*arguments)
    assert (status, output, message in errors) == (1, "", True), errors


def test_what_was_acknowledged_survives_kill_9(saved, serve, tmp_path):
    (tmp_path / "token").write_text("a-token-for-these-tests\n")
    flags = saved, ARTICLES, "--port=0", f"--store={tmp_path / 'store.sqlite'}", f"--token_file={tmp_path / 'token'}"
    articles, events, busy = [], [], threading.Event()

    def write(url, prefix):
        headers = {"Authorization": "Bearer a-token-for-these-tests"}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:
            try:
                for name in (f"{prefix}{number}" for number in count()):
                    client.post("/articles", json={"articles": [{"id": name, "title": "New"}]}).raise_for_status()
                    articles.append(name)
                    client.post("/events", json={"events": [{"user": name, "clicked": ["N7"]}]}).raise_for_status()
                    events.append(name)
                    if len(events) >= 10:
                        busy.set()
            except httpx.TransportError:
                pass
            finally:
                busy.set()

    process = subprocess.Popen([sys.executable, "-m", "kerasrec", "serve", *flags], stderr=subprocess.PIPE, text=True)
    with process, ThreadPoolExecutor() as pool:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", first := process.stderr.readline())
            assert url, first
            writers = [pool.submit(write, url[0], prefix) for prefix in "AB"]
            busy.wait()
        finally:
            process.kill()  # while the writers are at work
    assert ([writer.result() for writer in writers], process.returncode) == ([None] * 2, -signal.SIGKILL)

    client = serve()
    assert client.post("/rank", json={"candidates": articles}).json()["unknown"] == []
    assert client.post("/recommend", json={}).json()["articles"][0]["id"] == "N7"
    with closing(Store(tmp_path / "store.sqlite")) as store:
        assert len(events) >= 10
        assert {event.user for event in next(store.events())} >= set(events)
