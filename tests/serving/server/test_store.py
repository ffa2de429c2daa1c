import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from kerasrec import KerasrecError
from kerasrec.serving.logs import as_articles
from kerasrec.serving.messages import Event
from kerasrec.serving.store import Store, forget_reader
from tests.support import ROOT, article_rows, clean, make_articles, newsroom


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "new folder" / "store.sqlite")) as opened:
        yield opened


def test_articles_come_back_as_they_went_in(store):
    assert len(store.articles()) == 0
    dated, odd = newsroom().articles, make_articles([("007", "'); DROP TABLE articles; \0--", "1e3", "", "")])
    for articles in dated, odd, odd:
        store.add_articles(articles)
    assert article_rows(store.articles()) == article_rows(dated) + article_rows(odd)
    np.testing.assert_array_equal(store.articles().published, np.concatenate([dated.published, odd.published]))
    assert store.path.stat().st_mode & 0o077 == 0


def test_events_come_back_in_time_order(store):
    history, times = ["N1", {"id": "N4", "time": "2024-03-01"}], [f"2024-03-{day}T09:00+01:00" for day in (11, 12, 13)]
    events = [Event(history, "U1", ["N2", "N3"], ["N3"], time, context={"device": "mobile"}) for time in times]
    store.add_events(events[::-1])
    assert list(store.events(size=2)) == [events[:2], events[2:]]
    assert list(store.events(np.datetime64("2024-03-12T08:00"))) == [events[1:]]


def test_a_store_of_version_1_opens_whole_and_takes_further_fields(tmp_path):
    path = shutil.copy(ROOT / "tests/artifacts/store_1/store.sqlite", tmp_path)  # written by kerasrec 0.2.0
    with closing(Store(path)) as store:
        store.add_articles(as_articles([{"id": "C", "tags": ["a, b"]}]))
    with closing(Store(path)) as store:
        articles, (events,) = store.articles(), store.events()
    old = [("007", "Café reopens", "After the storm.", "news", "local"), ("B", "Late goal", "", "", "")]
    assert article_rows(articles)[:2] == old
    assert articles.published.astype("datetime64[m]").astype(str).tolist() == ["2024-03-13T09:05", "NaT", "NaT"]
    assert articles.column("tags").to_pylist() == [None, None, ["a, b"]]
    assert events == [
        Event(["N1"], "U1", ["007", "B"], ["B"], "2024-03-13T10:00"),
        Event(clicked=["007"], time="2024-03-13T11:00"),
    ]


def test_forgetting_leaves_no_byte_of_the_reader_while_a_server_has_the_file_open(store):
    def on_disk():
        return b"".join(file.read_bytes() for file in store.path.parent.iterdir())

    store.add_articles(clean().articles)
    for _ in range(5):
        store.add_events([Event(["secret-story"], "secret-reader", ["N1"]), Event([], "other", ["N2"])] * 100)
    assert b"secret" in on_disk()
    assert forget_reader(store.path, "secret-reader") == 500
    assert b"secret" not in on_disk()
    assert forget_reader(store.path, "secret-reader") == 0
    assert [event.user for events in store.events() for event in events] == ["other"] * 500
    assert len(store.articles()) == 12


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("Not a database, but somebody's notes. " * 9)
    Store(tmp_path / "newer").close()
    for name, statement in ("foreign", "CREATE TABLE events (user)"), ("newer", "PRAGMA user_version = 3"):
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(statement)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    messages = {"text": "not a database", "foreign": "not a store", "newer": "version 3", "missing": "no store"}
    for name, message in messages.items():
        with pytest.raises(KerasrecError, match=message):
            forget_reader(tmp_path / name, "U1")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_store_needs_no_framework():
    code = "import sys, kerasrec.serving.store; sys.exit('keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
