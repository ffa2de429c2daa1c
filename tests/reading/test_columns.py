import json
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from kerasrec.errors import KerasrecError
from kerasrec.reading import caching, files, loading
from kerasrec.reading.articles import union
from kerasrec.reading.loading import load_dataset, read_articles

KEY = uuid.UUID("123e4567-e89b-12d3-a456-426614174000")
EVENTS = pd.DataFrame({"time": ["2024-03-13"] * 2 + ["2024-03-14"] * 2, "item": list("abab"), "click": [0, 1, 1, 0]})
ARTICLES = [{"id": "a"}, {"id": "b"}]


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([0, 10, 10**20], pa.decimal128(38, 9)), ["0", "10", "1" + "0" * 20]),
        (pa.array([Decimal("1.50"), Decimal("20")]), ["1.5", "20"]),
        (pa.array([KEY.bytes], pa.binary(16)), [str(KEY)]),
        (pa.array([2**24 - 1], pa.float32()), ["16777215"]),
        (pa.array([2**64 - 1], pa.uint64()), ["18446744073709551615"]),
        (pa.array(["x", "y"]).dictionary_encode(), ["x", "y"]),
        (pa.array([b"x"]), ["x"]),
    ],
)
def test_ids_of_any_type(tmp_path, ids, expected):
    pyarrow.parquet.write_table(pa.table({"id": ids}), tmp_path / "a.parquet")
    assert list(read_articles(tmp_path / "a.parquet").ids) == expected


def test_uuid_objects(tmp_path):
    assert (
        list(read_articles([{"id": KEY}]).ids) == list(read_articles([{"id": KEY}, {"id": "b"}]).ids[:1]) == [str(KEY)]
    )
    log = load_dataset(articles=ARTICLES, events=EVENTS.assign(user=[KEY, KEY, None, None], list_id=1)).train
    assert list(log.user_ids) == [str(KEY)]


@pytest.mark.parametrize("kind", [np.float32, "Float32", "category"])
def test_float32_would_merge_readers(kind):
    users = pd.Series([2**24, 2**24, 2**24 + 1, 2**24 + 1], dtype=np.float32).astype(kind)
    with pytest.raises(KerasrecError, match=r"'user' .*floats have rounded \(float32\)"):
        load_dataset(articles=ARTICLES, events=EVENTS.assign(user=users))


def test_the_reader_is_the_id_that_is_always_there():
    def readers(*tables, **options):
        return sorted(load_dataset(articles=ARTICLES, events=list(tables), **options).train.user_ids)

    events = EVENTS.assign(user_id=["s", "s", None, None], user_pseudo_id=list("ppqq"), list_id=[1, 1, 2, 2])
    assert readers(events) == readers(events[:2], events[2:]) == ["p", "q"]
    assert readers(events, columns="user_id=user_id") == ["s"]
    assert readers(events.fillna("t")) == ["s", "t"]
    one_site = EVENTS.assign(user_id=["s", "s", "t", None], client_id="our site", list_id=[1, 1, 2, 3])
    assert readers(one_site) == ["s", "t"]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "frame", "dicts"])
def test_other_columns_of_articles(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(files, "BLOCK", 1)
    rows = [
        {"id": name, "Word Count": count, "total_pageviews": 9}
        for name, count in zip("aabc", [1, 1, 2, 3], strict=True)
    ]
    frame, path = pd.DataFrame(rows), tmp_path / f"a.{kind}"
    frame.to_csv(tmp_path / "a.csv")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    articles = read_articles({"frame": frame, "dicts": rows}.get(kind, path))
    counts = ["1", "2", "3"] if kind == "csv" else [1, 2, 3]
    assert list(articles.attributes) == ["Word Count"]
    assert articles.column("Word Count").to_pylist() == counts
    joined = union([read_articles([{"id": "z"}, {"id": "b", "Word Count": 7}]), articles])
    assert [str(count) for count in joined.column("Word Count").to_pylist()] == ["None", "7", "1", "3"]
    with pytest.raises(KerasrecError, match="No model may read 'total_pageviews'"):
        articles.column("total_pageviews")


def test_lists_and_vectors_in_cells():
    vectors = [np.ones(2, np.float32), None, np.zeros(2)]
    articles = read_articles(pd.DataFrame({"id": list("abc"), "llm": vectors, "ner_clusters": [["x"], [], None]}))
    assert articles.column("llm").to_pylist() == [[1, 1], None, [0, 0]]
    assert articles.column("entities").to_pylist() == [["x"], [], None]


def test_a_column_is_not_taken_from_a_file_that_has_changed(tmp_path):
    (tmp_path / "a.csv").write_text("id,region\na,north\nb,south\n")
    articles = read_articles(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text("id,region\nb,south\n")
    with pytest.raises(KerasrecError, match="has changed since it was read"):
        articles.column("region")


def test_the_entities_of_mind(tmp_path):
    entities = json.dumps([{"Label": "Harbour City", "WikidataId": "Q1", "SurfaceForms": ["Harbour City", "City"]}])
    (tmp_path / "news.tsv").write_text(
        f"N1\ta\tb\tCity win\t\thttps://example.org/1\t{entities}\t[]\nN2\ta\tb\tRain\t\t\t\t\n"
    )
    articles = read_articles(tmp_path / "news.tsv")
    assert articles.column("url").to_pylist() == ["https://example.org/1", ""]
    assert articles.column("entities").to_pylist() == [
        [{"id": "Q1", "text": "Harbour City"}, {"id": "Q1", "text": "City"}],
        [],
    ]
    assert articles.column("abstract_entities").to_pylist() == [[], []]
    assert articles.column("abstract_entities").type == articles.column("entities").type


def test_other_columns_of_events_survive_the_cache(tmp_path, monkeypatch):
    pd.DataFrame(ARTICLES).to_csv(tmp_path / "articles.csv")
    EVENTS.assign(user="u", device=[1, 1, 2, 2], read_time=5).to_parquet(tmp_path / "events.parquet")
    monkeypatch.setattr(caching, "SMALLEST", 0)
    for run in range(3):
        if run == 2:
            monkeypatch.setattr(loading, "read_events", lambda *_: pytest.fail("The log was parsed again."))
        data = load_dataset(tmp_path, dev_share=0.5)
        assert [log.attributes["device"].to_pylist() for log in (data.train, data.dev, data.dev.whole)] == [
            [1],
            [2],
            [1, 2],
        ]
        with pytest.raises(KerasrecError, match="No model may read 'read_time'"):
            data.dev.attributes.require("read_time", "events")
