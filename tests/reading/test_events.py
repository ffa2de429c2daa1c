import csv
import gzip
import io
import unicodedata

import numpy as np
import pandas as pd
import pytest

from kerasrec.errors import KerasrecError
from kerasrec.reading import files
from kerasrec.reading.loading import load_dataset, read_articles

ARTICLES = pd.DataFrame({"id": list("abcd"), "title": ["First", "Second", "Third", "Fourth"]})


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, na_filter=False)


def load(text, **options):
    return load_dataset(articles=ARTICLES, events=frame(text), **{"dev_share": 0} | options)


def whole(folder, **options):
    return load_dataset(folder, dev_share=0, **options).train


def test_clean_logs_are_split_by_time(inputs, spelled):
    data = load_dataset(inputs / "own_logs/clean")
    rows, mind = spelled(data.train, data.dev), spelled(load_dataset(inputs / "same/clean").train)
    assert (len(data.train), len(data.dev), data.test, data.train.format) == (8, 2, None, "events")
    assert [row[:2] + row[3:] for row in rows] == [row[:2] + row[3:] for row in mind]
    assert [row[2] for row in rows] == [""] * 5 + ["N8", "N7", "N3", "N1 N12", "N11"]


def test_european_spreadsheet(inputs):
    assert len({whole(inputs / "own_logs" / name).fingerprint() for name in ("clean", "european_spreadsheet")}) == 1


RESAVINGS = {
    "index column": lambda text: frame(text).to_csv(),
    "tabs": lambda text: frame(text).to_csv(sep="\t", index=False),
    "reversed columns": lambda text: frame(text).iloc[:, ::-1].to_csv(sep="|", index=False),
    "upper-case header": lambda text: frame(text).rename(columns=str.upper).to_csv(index=False),
    "space after separator": lambda text: frame(text).to_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "titles": lambda text: "sep=,\nReport,March,2024\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,,,\n\n", 3),
    "separators after the last field": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "two exports joined": lambda text: ("\ufeff" + text) * 2,
    "accents apart": lambda text: unicodedata.normalize("NFD", text),
    "a category in another case": lambda text: text.replace("N5,news", "N5,News"),
}


@pytest.mark.parametrize("name", ["articles.csv", "events.csv"])
@pytest.mark.parametrize("change", RESAVINGS)
def test_resaved(inputs, edited, name, change):
    folder = edited("own_logs/clean", name, RESAVINGS[change])
    assert whole(folder).fingerprint() == whole(inputs / "own_logs/clean").fingerprint()


def test_other_encodings_take_an_option(inputs, tmp_path):
    for file in (inputs / "own_logs/clean").iterdir():
        (tmp_path / file.name).write_text(file.read_text("utf-8"), "utf-16")
    with pytest.raises(KerasrecError, match=r"line 1: .*--encoding"):
        load_dataset(tmp_path)
    assert whole(tmp_path, encoding="utf-16").fingerprint() == whole(inputs / "own_logs/clean").fingerprint()


WRITERS = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "tsv": lambda table, path: table.to_csv(path, sep="\t"),
    "csv.gz": lambda table, path: table.to_csv(path, sep=";", quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
    "jsonl.gz": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso", date_unit="s"),
    "parquet": lambda table, path: table.to_parquet(path),
    "frame": None,
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", WRITERS)
def test_random_logs_read_back(tmp_path, monkeypatch, spelled, kind, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(files, "BLOCK", int(rng.integers(100, 3000)))
    ids = ["7", "007", "NA", "1e3", "a-1", "2024-01-02", "æ,ø", 'q"']
    pieces = ["word", '"', ",", ";", "\t" if seed % 2 else "\n", " ", "東京", "\\", "'"]
    titles = ["<" + "".join(rng.choice(pieces, 6)) + ">" for _ in ids]
    lists = [
        (
            str(rng.choice(["1", "01", "null", "u 2"])),
            pd.Timestamp("2024-03-01") + pd.Timedelta(minutes=int(rng.integers(30))),
            [(str(article), rng.random() < 0.4) for article in rng.permutation(ids)[: rng.integers(2, 6)]],
        )
        for _ in range(25)
    ]
    rows = [(number, user, time, *item) for number, (user, time, items) in enumerate(lists) for item in items]
    events = pd.DataFrame(rows, columns=["Request ID", "reader", "Time", "item_id", "click"])
    if seed % 2:
        events["Time"] = events["Time"].dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    tables = {"articles": pd.DataFrame({"ID": ids, "Headline": titles}), "events": events}
    if write := WRITERS[kind]:
        for name, table in tables.items():
            tables[name] = tmp_path / f"{name}.{kind}"
            write(table, tables[name])

    log = load_dataset(**tables, dev_share=0, timezone="Europe/Oslo" if seed % 2 else "").train
    in_time = sorted(rows, key=lambda row: (row[2], str(row[0]), row[3]))
    assert list(log.articles.titles) == titles
    assert spelled(log) == [
        (
            user,
            time.isoformat(),
            " ".join(article for _, who, when, article, click in in_time if click and who == user and when < time),
            " ".join(article for article, _ in items),
            "".join(str(int(click)) for _, click in items),
        )
        for number, (user, time, items) in sorted(enumerate(lists), key=lambda x: (x[1][1], x[1][0], str(x[0])))
    ]
    windows = zip(spelled(log), log.histories.starts, log.histories.stops, strict=True)
    assert len({(row[0], start, stop) for row, start, stop in windows}) == len({(r[0], r[2]) for r in spelled(log)})


def test_columns_option(spelled):
    articles = pd.DataFrame({"nr": [1, 2], "rubrik": ["One", "Two"]}).set_index("nr")
    events = pd.DataFrame({"cookie": [5.0, 5.0], "ts": 1710320758, "story": [2, "1"], "opened": [True, False]})
    with pytest.raises(KerasrecError, match="--columns article_id=NAME"):
        load_dataset(articles=articles, events=events)
    columns = "article_id=nr, article_id=story, title=Rubrik, user_id=cookie, clicked="
    log = load_dataset(articles=articles, events=events, columns=columns + "opened").train
    assert spelled(log) == [("5", "2024-03-13T09:05:58", "", "2 1", "10")]
    with pytest.raises(KerasrecError, match="no column for clicked"):
        load_dataset(articles=articles, events=events, columns=columns + "misspelt")
    assert list(read_articles(articles, columns={"article_id": "nr", "title": "rubrik"}).ids) == ["1", "2"]


def test_ids_that_floats_have_rounded():
    events = pd.DataFrame({"user": [2**60 + 1, 2**60 + 2, None], "time": "2024-03-13", "item": "a"})
    with pytest.raises(KerasrecError, match=r"'user' .*ids that floats have rounded"):
        load_dataset(articles=ARTICLES, events=events)


def test_click_rows_that_follow_their_views(spelled):
    data = load(
        "request_id,user,date,time,item,event\n"
        "1,u,2024-03-13,9:00,a,view\n1,u,2024-03-13,9:00,b,view\n2,u,2024-03-13,9:01,c,view\n"
        "1,u,2024-03-13,9:02,b,click\n1,u,2024-03-14,9:00,d,view\n3,,2024-03-14,9:00,a,click\n"
    )
    assert spelled(data.train) == [
        ("u", "2024-03-13T09:00:00", "", "a b", "01"),
        ("u", "2024-03-13T09:01:00", "", "c", "0"),
        ("u", "2024-03-14T09:00:00", "b", "d", "0"),
    ]


def test_an_overlooked_label_column_does_not_turn_views_into_clicks():
    data = load("user,time,item,opened\nu,2024-03-13,a,0\nu,2024-03-13,b,1\nv,2024-03-14,a,1\nv,2024-03-14,c,0\n")
    assert data.split("test").clicked is None
    assert "among opened, see --columns" in data.train.notes[0]


def test_given_splits_share_histories(inputs, tmp_path, spelled):
    clean = inputs / "own_logs/clean"
    events = frame((clean / "events.csv").read_text())
    parts = np.array(["train"] * 5 + ["Validation"] * 3 + ["test"] * 2)[events.impression_id.astype(int) - 1]
    by_column = load_dataset(articles=clean / "articles.csv", events=events.assign(split=parts))
    assert spelled(by_column.train, by_column.dev, by_column.test) == spelled(whole(clean))
    assert len(by_column.dev) == 3

    (tmp_path / "articles.csv").write_bytes((clean / "articles.csv").read_bytes())
    events[parts == "train"].to_csv(tmp_path / "events_train.csv")
    events[parts == "test"].drop(columns="clicked").to_parquet(tmp_path / "test_events.parquet")
    by_file = load_dataset(tmp_path)
    assert by_file.dev is None
    assert spelled(by_file.test) == [(*row[:4], None) for row in spelled(by_column.test)]


def test_clicks_only(inputs, spelled):
    log = whole(inputs / "own_logs/clicks_only")
    assert (len(log), log.negatives_drawn) == (10, True)
    assert "never shown. Clicks skipped for want of any: 1." in log.notes[0]
    assert spelled(log)[0] == ("U2", "2024-03-13T14:05:58", "", "N7 N8", "10")
    assert spelled(log)[5][:3] == ("U1", "2024-03-14T10:05:58", "N8")  # the skipped click is still history


@pytest.mark.parametrize("seed", range(3))
def test_drawn_negatives_were_live_and_unread(spelled, seed):
    rng = np.random.default_rng(seed)

    def hours(count):
        return pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(120, size=count), "h")

    articles = pd.DataFrame({"id": [f"a{n}" for n in range(40)], "title": "Title", "published": hours(40)})
    events = pd.DataFrame({"user": rng.choice(list("uvwxyz"), 150), "time": hours(150)})
    events = events.assign(item=rng.choice(articles.id, 150)).drop_duplicates()
    log = load_dataset(articles=articles, events=events, dev_share=0, live_hours=3, drawn_negatives=3).train
    activity = [*zip(articles.id, articles.published, strict=True), *zip(events.item, events.time, strict=True)]
    rows, expected = list(events.sort_values(["time", "user", "item"]).itertuples(index=False)), []
    for user, time, item in rows:
        live = {article for article, when in activity if time - pd.Timedelta(hours=3) <= when < time}
        if pool := live - {article for who, when, article in rows if who == user and when <= time}:
            expected.append((item, pool))
    for (item, pool), (*_, shown, labels) in zip(expected, spelled(log), strict=True):
        assert [article for article, label in zip(shown.split(), labels, strict=True) if label == "1"] == [item]
        assert len((set(shown.split()) - {item}) & pool) == len(labels) - 1 == min(len(pool), 3)


def test_clicks_with_nothing_to_draw_from():
    with pytest.raises(KerasrecError, match="--live_hours"):
        load("user,time,item\nu,2024-03-01,a\nv,2024-04-01,b\n")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("events.csv", lambda text: text.replace("N8,1", "N8,"), "line 5: clicked '' is not 1 or 0"),
        ("events.csv", lambda text: "Title\n\n" + text.replace(",N8,", ",,"), "line 7: article_id is empty"),
        ("events.csv", lambda text: text.replace("1,U1,", ",,", 1), "line 2: .*belongs to no list"),
        ("events.csv", lambda text: text.replace("impression_id", "clicked"), "two columns are called 'clicked'"),
        ("events.csv", lambda text: text.splitlines()[0], "events.csv is empty: it holds no rows"),
        ("articles.csv", lambda text: text.replace("Harbour", '"Harbour'), "line 2: a quoted field does not end"),
        ("articles.csv", lambda text: text.replace("4,5%", "4\n%").replace("Storm", "Storm,"), "line 8: expected 5"),
        ("articles.csv", lambda text: "nr1,rubrik,tekst,sektion\n1,a,b,c\n", "line 1: found no column for article_id"),
    ],
)
def test_faults_name_their_line(edited, name, change, message):
    with pytest.raises(KerasrecError, match=message):
        load_dataset(edited("own_logs/clean", name, change))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"id": 1, "title": "A"}\n\n{"id": 2, "tit', "a.jsonl, line 3"),
        ("a.jsonl", b'{"id": 1, "title": "A"}\n\n{"title": "B"}', "line 3: article_id is empty"),
        ("a.jsonl", b'{"id": 1, "title": "A"}\n{"id": "b", "title": "B"}\n{}', "line 2: .*keep one type"),
        ("a.json", b'[{"id": 1, "title": "A"}]', "line 1: .*one JSON object"),
        ("a.csv.gz", gzip.compress(b"id,title\n1,A\n")[:-9], "a.csv.gz is damaged"),
        ("a.parquet", b"id,title\n1,A\n", "a.parquet is damaged"),
        ("a.csv", b"id,title,note\n1,A,\n,,total\n", "line 3: article_id is empty"),
        ("a.xlsx", b"PK", "Save it as CSV"),
    ],
)
def test_damaged_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(KerasrecError, match=message):
        read_articles(tmp_path / name)


def test_since_keeps_later_impressions_with_their_whole_histories(inputs, spelled):
    for folder in inputs / "own_logs/clean", inputs / "same/clean":
        rows = spelled(whole(folder))
        assert spelled(whole(folder, since=rows[5][1])) == rows[5:]
        assert rows[5][2]
    data = load_dataset(inputs / "own_logs/clean", since=rows[5][1])
    assert (len(data.train), len(data.dev)) == (4, 1)
    assert len(whole(folder, since=rows[5][1], timezone="Europe/Oslo")) == 5  # read in the same zone as the log
    local = whole(folder, timezone="America/Chicago")
    assert len(whole(folder, since=local.times[5], timezone="America/Chicago")) == 5
    for since, message in ("2040-01-01", "no impression since"), ("soon", "^--since 'soon' is not a time"):
        with pytest.raises(KerasrecError, match=message):
            whole(folder, since=since)


def test_translated_labels_and_columns_that_were_overlooked(spelled, caplog):
    text = "user,time,article,clicked\nU,2024-03-13,a,{}\nU,2024-03-13,b,{}\n"
    assert {spelled(load(text.format(*pair)).train)[0][4] for pair in [("Ja", "nein"), ("VRAI", "FAUX")]} == {"10"}
    read_articles(pd.DataFrame({"id": ["a"], "Titel": ["Erster"], "Ressort": ["Sport"]}), columns="title=Titel")
    assert "category or published. If one is among Ressort" in caplog.text
