import gzip
import json
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from kerasrec.cli.main import main
from kerasrec.errors import KerasrecError
from kerasrec.reading import caching
from kerasrec.reading.loading import load_dataset, read_articles


@pytest.fixture
def events(inputs, tmp_path):
    """The clean log's rows, with its articles already in `tmp_path`."""
    shutil.copy(inputs / "own_logs/clean/articles.csv", tmp_path)
    return pd.read_csv(inputs / "own_logs/clean/events.csv", parse_dates=["timestamp"])


def fingerprints(data):
    return data.train.fingerprint(), data.dev.fingerprint()


@pytest.fixture
def clean(inputs):
    return fingerprints(load_dataset(inputs / "own_logs/clean"))


def write(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if ".jsonl" in path.name:
        table.to_json(path, orient="records", lines=True, date_format="iso")
    elif ".csv" in path.name:
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path, index=False)


@pytest.mark.parametrize("folder", ["daily_files", "spark_parts", "spark_parts/events.parquet"])
def test_same_as_one_file(inputs, spelled, folder):
    def lists(name):
        """Spark deals a list's rows out among its parts, so their order is lost."""
        data = load_dataset(inputs / "own_logs" / name)
        logs = map(spelled, (data.train, data.dev))
        return [[(*row[:3], dict(zip(row[3].split(), row[4], strict=True))) for row in log] for log in logs]

    assert lists(folder) == lists("clean")


def test_no_titles(inputs, spelled):
    data, titled = (load_dataset(inputs / "own_logs" / name) for name in ("no_titles", "clean"))
    assert spelled(data.train, data.dev) == spelled(titled.train, titled.dev)
    assert (set(data.articles.titles), list(data.articles.categories)) == ({""}, list(titled.articles.categories))


@pytest.mark.parametrize("seed", range(6))
def test_any_split_into_files_of_any_format(events, tmp_path, clean, seed):
    rng = np.random.default_rng(seed)
    cuts = [0, *np.sort(rng.integers(len(events), size=11)), len(events)]
    for number in range(12):
        part = events[cuts[number] : cuts[number + 1]][rng.permutation(events.columns)]
        write(part, tmp_path / f"events/part-{number}{rng.choice(['.csv', '.csv.gz', '.jsonl', '.parquet', ''])}")
    for name in ("_SUCCESS", ".part-0.csv.crc", "part-20.csv", "part-21.parquet"):
        (tmp_path / "events" / name).write_bytes(b"" if name.startswith("part") else b"\xff")
    assert fingerprints(load_dataset(tmp_path)) == clean


@pytest.mark.parametrize(
    "layout",
    ["events/date={}/part-0.parquet", "date={}/0.csv", "{}/events.csv", "{}.csv", "clicks/clicks/{}.jsonl.gz"],
)
def test_layouts(events, tmp_path, clean, layout):
    for day, part in events.groupby(events.timestamp.dt.date):
        write(part, tmp_path / layout.format(day))
    assert fingerprints(load_dataset(tmp_path)) == clean
    assert fingerprints(load_dataset(articles=tmp_path / "articles.csv", events=tmp_path)) == clean


def test_partition_keys_are_columns(events, tmp_path):
    for number, part in events.groupby("impression_id"):
        keys = f"split={'train' if number < 8 else 'test'}/group={'test' if number % 2 else 'a%2Fb'}"
        write(part, tmp_path / f"events/{keys}/part-{number}.parquet")
    data = load_dataset(tmp_path)
    assert (len(data.train), data.dev, len(data.test)) == (7, None, 3)
    assert dict(zip(data.test.ids, data.test.attributes["group"].to_pylist(), strict=True)) == {
        "8": "a/b",
        "9": "test",
        "10": "a/b",
    }


def test_split_folders_inside_the_events_folder(events, tmp_path):
    write(events[events.impression_id < 4], tmp_path / "events/train/0.csv")
    write(events[events.impression_id >= 4], tmp_path / "events/dev/0.csv")
    assert len(load_dataset(tmp_path).train) == 3


def test_globs_lists_and_zips(inputs, tmp_path, clean):
    daily = inputs / "own_logs/daily_files"
    days = sorted(daily.glob("events*"))
    catalogue = pd.read_csv(daily / "articles.csv", na_filter=False)
    for events in (
        daily / "*.csv",
        [daily / "events*", days[0]],
        [days[0], pd.read_csv(days[1]), str(days[2])],
        shutil.make_archive(
            tmp_path / "days", "zip", shutil.copytree(daily, tmp_path / "days", ignore=lambda *_: ["articles.csv"])
        ),
    ):
        assert fingerprints(load_dataset(articles=daily / "articles.csv", events=events)) == clean
    assert fingerprints(load_dataset(articles=[catalogue[:5], catalogue[5:]], events=days)) == clean
    with pytest.raises(KerasrecError, match=r"nothing\* holds or matches no"):
        load_dataset(articles=catalogue, events=[days[0], daily / "nothing*"])


def test_a_glob_passes_over_the_folders_of_spark(events, tmp_path, clean):
    write(events, tmp_path / "_out/0.csv")
    write(events.assign(user_id="another"), tmp_path / "_out/_temporary/0.csv")
    assert fingerprints(load_dataset(articles=tmp_path / "articles.csv", events=tmp_path / "_out/**/*.csv")) == clean


def test_a_fault_names_its_own_file_and_line(edited):
    folder = edited("own_logs/daily_files", "events_2024-03-14.csv", lambda text: text.replace(",N1,1", ",N1,?", 1))
    with pytest.raises(KerasrecError, match=r"events_2024-03-14\.csv, line 3: clicked"):
        load_dataset(folder)
    (folder / "more.csv").write_text("id,title\nN2,Another\n")
    with pytest.raises(KerasrecError, match=r"more\.csv, line 2: .*articles\.csv, line 3, with other content"):
        read_articles([folder / "articles.csv", folder / "more.csv"])


@pytest.mark.parametrize("other", ["events.parquet", "clicks.csv"])
def test_a_copy_or_another_log_is_no_further_part(events, tmp_path, other):
    write(events, tmp_path / "events.csv")
    write(events, tmp_path / other)
    with pytest.raises(KerasrecError, match="more than one click log"):
        load_dataset(tmp_path)


def test_the_layout_of_g1(tmp_path):
    (tmp_path / "articles_metadata.csv").write_text(
        "article_id,category_id,created_at_ts,words_count\n0,7,1506800000000,168\n1,8,1506800000000,189\n"
    )
    (tmp_path / "clicks").mkdir()
    header = "user_id,session_id,session_start,session_size,click_article_id,click_timestamp,click_deviceGroup\n"
    for hour, row in enumerate(
        ["5,1,1506826800000,2,0,1506826828020,3\n", "", "6,2,1506836800000,2,1,1506836828020,1"]
    ):
        (tmp_path / f"clicks/clicks_hour_{hour:03}.csv").write_text(header + row)
    log = load_dataset(tmp_path, dev_share=0).train
    assert (list(log.articles.categories), str(log.articles.published[0])) == (["7", "8"], "2017-09-30T19:33:20.000000")
    assert (log.negatives_drawn, len(log), str(log.times[0])) == (True, 2, "2017-10-01T03:00:28.020000")
    assert log.attributes["click_deviceGroup"].to_pylist() == ["3", "1"]
    assert "session_size" not in log.attributes


def test_a_further_day_replaces_the_cached_log(edited, cache, monkeypatch):
    monkeypatch.setattr(caching, "SMALLEST", 0)
    folder = edited("own_logs/daily_files", "", str)
    (folder / "events_2024-03-15.csv").rename(folder / "later")
    assert len(load_dataset(folder, dev_share=0).train) == 8
    (folder / "later").rename(folder / "events_2024-03-15.csv")
    assert len(load_dataset(folder, dev_share=0).train) == 10
    assert len(list((cache / "logs").iterdir())) == 1


def test_repeated_flags(inputs, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("logging.root.manager.loggerDict", {})  # the command sets up its logger for good
    monkeypatch.chdir(inputs / "own_logs/daily_files")
    days = [f"--events=events_2024-03-{day}.csv" for day in (13, 14, 15)]
    (tmp_path / "flags").write_text("\n".join(["--articles=articles.csv", *days, "--dev_share=0.5"]))

    def run(*flags):
        failed = main(["inspect", "--json", *flags])
        output, errors = capsys.readouterr()
        return None if failed else json.loads(output)["splits"]["train"]["impressions"], errors

    assert run("--articles=articles.csv", *days, "--dev_share=0") == (10, "")
    assert run(f"--flagfile={tmp_path}/flags", "--dev_share=0") == (10, "")
    assert run("--flagfile", f"{tmp_path}/flags", "--dev_share=0", days[0]) == (3, "")
    assert "not 'x'" in run("--data=.", "--columns=x", "--columns=title=title")[1]
    assert run("--data=MINDsmall", "--data=.") == (
        8,
        "--data is given more than once, as MINDsmall and .. The last one counts.\n",
    )
    assert "repeat --events" in run("--data=../clean", "--data=.")[1]


@pytest.mark.parametrize("name", ["events.zip", "events.csv.gz", "events.jsonl.gz", "events.parquet"])
def test_files_that_unpack_beyond_reason(inputs, tmp_path, name):
    path, newlines = tmp_path / name, b"\n" * 2**24
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("events.csv", newlines)
    elif name.endswith(".gz"):
        path.write_bytes(gzip.compress((b" " * 1023 + b"\n") * 2**14) * 100)
    else:
        pd.DataFrame({"user_id": np.zeros(1_000_000, bool)}).to_parquet(path)
    with pytest.raises(KerasrecError, match="unpacks to over 250 times its size"):
        load_dataset(articles=inputs / "own_logs/clean/articles.csv", events=path)


def test_millions_of_empty_lines(tmp_path):
    (tmp_path / "a.csv").write_text("id,title\n" + "\n" * 3_000_000)
    with pytest.raises(KerasrecError, match="millions of empty lines follow line 1"):
        read_articles(tmp_path / "a.csv")
