import json
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle

import httpx
import pytest

from kerasrec import Recommender
from kerasrec.store.store import IS_EVENT, Store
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
        (["serve", "--model=a,b", "--split=100"], "a share for each of the 2 models"),
    ],
)
def test_faults_are_one_message(command, arguments, message):  # noqa: F811
    status, output, errors = command(*arguments)
    assert (status, output, message in errors) == (1, "", True), errors


@pytest.fixture
def start(tmp_path):
    """Runs `kerasrec serve` in a process of its own, and returns that with a function that makes a client of it."""
    (tmp_path / "token").write_text("a-token-for-these-tests\n")
    headers = {"Authorization": "Bearer a-token-for-these-tests"}
    with ExitStack() as stack:

        def start(store):
            flags = "--model=most_read", ARTICLES, "--port=0", f"--store={store}", f"--token_file={tmp_path / 'token'}"
            words = [sys.executable, "-m", "kerasrec", "serve", *flags]
            process = stack.enter_context(subprocess.Popen(words, stderr=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            url = re.search(r"http://127\.0\.0\.1:\d+", first := process.stderr.readline())
            assert url, first
            return process, partial(httpx.Client, base_url=url[0], headers=headers, trust_env=False, timeout=60)

        yield start


def test_kill_9_of_one_of_two_replicas_under_load_loses_no_acknowledged_event(start, serve, address):
    (process, connect), survivor = start(address), serve(models=["most_read"], store=address)
    acknowledged, busy = [], threading.Event()

    def write(prefix):
        """Turns to both replicas in turn, and after a failure sends that event again to the survivor."""
        with connect() as doomed:
            for name, client in zip((f"{prefix}{n}" for n in count()), cycle([doomed, survivor]), strict=False):
                body = {"events": [{"id": name, "user": name, "clicked": ["N7"]}]}
                try:
                    client.post("/events", json=body).raise_for_status()
                except httpx.TransportError:
                    survivor.post("/events", json=body).raise_for_status()
                    acknowledged.append(name)
                    return
                acknowledged.append(name)
                if len(acknowledged) >= 100:
                    busy.set()

    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(write, prefix) for prefix in "ABCDEF"]
        busy.wait(60)
        process.kill()  # while the writers are at work
    assert ([writer.result() for writer in writers], process.wait()) == ([None] * 6, -signal.SIGKILL)
    assert len(acknowledged) >= 100
    assert sorted(event.reader for event in survivor.service.store.all(IS_EVENT)) == sorted(acknowledged)
    survivor.service.follow()
    assert sorted(survivor.service.memory.histories.readers()) == sorted(acknowledged)


def test_after_sigterm_the_one_file_holds_everything(start, tmp_path):
    process, connect = start(tmp_path / "store.sqlite")
    with connect() as client:
        client.post("/events", json={"events": [{"user": "U1", "clicked": ["N7"]}]}).raise_for_status()
    process.terminate()
    assert (process.wait(), process.stderr.read()) == (0, "")
    with Store(shutil.copy(tmp_path / "store.sqlite", tmp_path / "copy")) as store:
        assert ([event.reader for event in store.all()], store.snapshot("histories").number) == (["U1"], 1)
