import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError
from kerasrec.store.address import without_password
from kerasrec.store.entries import DAY, Entry, Kind, now, spelled
from kerasrec.store.store import IS_ARTICLE, IS_EVENT, Store
from tests.support import INPUTS, ROOT, article_rows


def click(reader, article="N1", key=None, **fields):
    return Entry(Kind.EVENT, key, {"clicked": [article]}, reader=reader, **fields)


@pytest.fixture
def store(address):
    with Store(address) as opened:
        yield opened


@pytest.fixture
def version_1(tmp_path):
    return shutil.copy(ROOT / "tests/artifacts/store_1/store.sqlite", tmp_path)  # written by kerasrec 0.2.0


def test_entries_come_back_as_they_went_in_and_an_id_counts_once(store, monkeypatch):
    monkeypatch.setattr("kerasrec.store.store.CHUNK", 2)
    entries = [Entry(Kind.ARTICLE, "007", {"title": "'); DROP TABLE kerasrec_log; \0--", "tags": ["é", 1.5]})]
    entries += [click("読者", key="007"), click(None), click(None)]
    store.append(entries)
    again = [click("U1", key="007"), click("U1", key="new"), click("U2", key="new")]
    store.append(again)
    assert [entry.number for entry in entries + again] == [1, 2, 3, 4, 0, 5, 0]
    assert store.all() == [*entries, again[1]]


def test_a_follower_misses_nothing_while_many_write(store, address):
    def write(name):
        with Store(address) as own:
            for number in range(25):
                own.append([click(name, key=f"{name} {number}"), click(name, key=f"shared {number}")])

    read = []
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, name) for name in "ABCD"]
        while True:
            finished = all(writer.done() for writer in writers)
            read += [entry for some in store.entries(after=read[-1].number if read else 0) for entry in some]
            if finished:
                break
    assert [writer.result() for writer in writers] == [None] * 4
    assert [entry.number for entry in read] == list(range(1, 126))


def test_replicas_may_start_together_on_an_empty_database(postgresql):
    with ThreadPoolExecutor() as pool:
        stores = list(pool.map(Store, [postgresql] * 4))
    assert len({store.pseudonym("U1") for store in stores}) == 1
    for store in stores:
        store.close()


def test_an_erasure_deletes_the_snapshots_and_refuses_one_from_before_it(store):
    store.append([click("U1"), click("U2")])
    assert store.save_snapshots({"part": b"U1 U2"}, 2, now())
    assert (store.snapshot("part").data, store.forget("U1"), store.snapshot("part")) == (b"U1 U2", 1, None)
    assert not store.save_snapshots({"part": b"U1 U2"}, 2, now())  # from a replica that has not heard yet
    assert store.snapshot("part") is None
    assert store.save_snapshots({"part": b"U2"}, 3, now())


def test_an_entry_from_the_future_takes_the_time_of_the_one_before(store):
    past = now() - DAY
    store.append([click("U1", time=time) for time in (past, now() + 365 * DAY, past + 1)])
    assert [entry.time for entry in store.all()] == [past, past, past + 1]
    assert next(store.entries(after=1))[0].time == past


def test_a_store_of_version_1_opens_whole(version_1):
    for _ in range(2):
        with Store(version_1) as store:
            articles, events = store.all(IS_ARTICLE), store.all(IS_EVENT)
            assert store.last_number() == 4
    texts = {"title": "Café reopens", "abstract": "After the storm.", "category": "news", "subcategory": "local"}
    assert {entry.key: entry.body for entry in articles} == {
        "007": texts | {"published": "2024-03-13T09:05:00.000000"},
        "B": dict.fromkeys(texts, "") | {"title": "Late goal"},
    }
    assert [(spelled(entry.time)[:16], entry.reader, entry.body) for entry in events] == [
        ("2024-03-13T10:00", "U1", {"history": ["N1"], "shown": ["007", "B"], "clicked": ["B"]}),
        ("2024-03-13T11:00", None, {"shown": [], "clicked": ["007"]}),
    ]
    with closing(sqlite3.connect(version_1)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)  # by which 0.2.0 refuses it


def test_a_store_of_version_1_serves_and_trains(version_1, serve):
    data = kerasrec.load_dataset(version_1)
    assert [row[:2] for row in article_rows(data.articles)] == [("007", "Café reopens"), ("B", "Late goal")]
    assert data.train.labels.flat().tolist() == [False, True]
    client = serve(store=version_1)
    assert client.post("/rank", json={"candidates": ["007", "B"]}).json()["unknown"] == []
    assert client.get("/readers/U1").json()["history"] == [{"id": "B", "time": "2024-03-13T10:00:00.000000Z"}]


def test_a_damaged_row_is_named_and_the_rest_is_read(version_1, caplog):
    with closing(sqlite3.connect(version_1)) as db, db:
        db.execute("INSERT INTO events VALUES (3, '2024-03-14', 'U3', '[]', '[\"cut', '[]')")
        db.execute("INSERT INTO events VALUES (4, 'noon', 'U4', '[]', '[\"B\"]', '[]')")
    with Store(version_1) as store:
        store.append([click("U5"), click("U6"), click("U7")])
        with store.database.transaction() as connection:
            connection.exec_driver_sql("UPDATE kerasrec_log SET body = '{\"clicked\": 7}' WHERE reader = 'U5'")
            connection.exec_driver_sql("UPDATE kerasrec_log SET body = CAST(x'ff' AS TEXT) WHERE reader = 'U6'")
        assert [entry.reader for entry in store.all(IS_EVENT)] == ["U1", None, "U7"]
    assert [f"number {number} is passed over" in caplog.text for number in range(4, 10)] == [0, 1, 1, 1, 1, 0]


def test_the_store_gives_the_log_that_the_same_events_give_as_files(store, address, serve):
    files = kerasrec.load_dataset(INPUTS / "own_logs/clean", dev_share=0)
    log, ids = files.train, files.train.articles.ids
    client = serve(store=address, articles=files.articles)
    for row, labels in enumerate(log.labels):
        shown, reader = ids[log.candidates[row]], log.user_ids[log.users[row]]
        event = {"user": reader, "time": f"{log.times[row]}", "context": {"device": "app"}}
        event |= {"shown": shown.tolist(), "clicked": shown[labels].tolist()}
        client.post("/events", json={"events": [event]}).raise_for_status()
    posts = [{"id": ids[0], "title": "Corrected"}, {"id": "new", "title": "New", "paywall": True}]
    client.post("/articles", json={"articles": posts}).raise_for_status()

    read = kerasrec.load_dataset(address, dev_share=0, columns="user_id=Leser", timezone="Asia/Tokyo").train
    for name in "histories", "candidates", "labels":
        np.testing.assert_array_equal(getattr(read, name).flat(), getattr(log, name).flat())
    np.testing.assert_array_equal(read.times, log.times)
    first, *others = article_rows(log.articles)
    assert article_rows(read.articles) == [(first[0], "Corrected", *first[2:]), *others, ("new", "New", "", "", "")]
    assert abs(read.articles.published[-1] - np.datetime64(int(time.time()), "s")) < np.timedelta64(1, "m")
    assert (read.articles.column("paywall")[-1].as_py(), set(read.attributes["device"].to_pylist())) == (True, {"app"})


def test_forgetting_leaves_no_byte_of_the_reader_while_a_server_has_the_file_open(tmp_path):
    path = tmp_path / "new folder" / "store.sqlite"

    def on_disk():
        return b"".join(file.read_bytes() for file in path.parent.iterdir())

    with Store(path) as store:
        for _ in range(5):
            store.append([click(*pair) for pair in [("secret-reader", "secret-story"), ("other", "N2")] * 100])
        assert b"secret" in on_disk()
        assert [kerasrec.forget(None, "secret-reader", store=path) for _ in range(2)] == [True, False]
        assert b"secret" not in on_disk()
        assert [event.reader for event in store.all(IS_EVENT)] == ["other"] * 500
    assert path.stat().st_mode & 0o077 == 0


def test_forgetting_clears_the_parsed_logs_that_hold_the_reader(tmp_path, monkeypatch):
    monkeypatch.setenv("KERASREC_CACHE", str(tmp_path))
    monkeypatch.setattr("kerasrec.reading.caching.SMALLEST", 0)
    reader = kerasrec.load_dataset(INPUTS / "own_logs/clean").train.user_ids[0]
    kerasrec.forget(None, "somebody else")
    assert len(list(tmp_path.glob("logs/*"))) == 1
    kerasrec.forget(None, reader)
    assert not list(tmp_path.glob("logs/*"))


def test_other_files_are_refused_and_left_alone(tmp_path):
    (tmp_path / "text").write_text("Not a database, but somebody's notes. " * 9)
    Store(tmp_path / "newer").close()
    for name, statement in ("foreign", "CREATE TABLE events (user)"), ("newer", "UPDATE kerasrec_head SET version = 3"):
        with closing(sqlite3.connect(tmp_path / name)) as db, db:
            db.execute(statement)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    messages = {"text": "not a database", "foreign": "not a store", "newer": "version 3", "missing": "no store"}
    for name, message in messages.items():
        with pytest.raises(KerasrecError, match=message):
            kerasrec.forget(None, "U1", store=tmp_path / name)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_no_message_shows_a_password():
    with pytest.raises(KerasrecError, match=r"postgresql://USER@HOST/DATABASE, not mysql://me:\*\*\*@127.0.0.1/news"):
        Store("mysql://me:se@cret@127.0.0.1/news")
    assert without_password("postgresql://127.0.0.1/news?password=secret&x=1").endswith("?password=***&x=1")


def test_the_store_needs_no_framework():
    code = "import sys, kerasrec.store.store; sys.exit('keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
