import http.server
import shutil
import threading
import zipfile
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from kerasrec.errors import KerasrecError
from kerasrec.reading import caching, files, loading
from kerasrec.reading.loading import load_dataset


def pack(folder, path, top=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in folder.rglob("*.*"):
            archive.write(file, f"{top}{file.relative_to(folder)}")
            archive.writestr(f"__MACOSX/{top}{file.relative_to(folder)}", b"\0")
    return path


def write_ebnerd(root, *splits):
    root.mkdir()
    articles = {"article_id": [1, 2, 3], "title": ["En", "To", "Tre"], "subtitle": ["Først", None, ""], "category": 9}
    articles |= {"category_str": "sport", "subcategory": [[4, 5], [], None], "published_time": datetime(2023, 5, 1)}
    pd.DataFrame(articles).to_parquet(root / "articles.parquet")
    for split in splits:
        (root / split).mkdir()
        log = {"impression_id": 0, "user_id": [7, 8, 7], "impression_time": datetime(2023, 5, 2), "article_id": 3}
        log["article_ids_inview"] = [[1, 2], [3, 4, 1], [2, 3]]
        if split != "test":
            log["article_ids_clicked"] = [[2, 2], [4], [1, 3]]
        pd.DataFrame(log).to_parquet(root / split / "behaviors.parquet")
        history = {"user_id": [9, 7], "article_id_fixed": [[2], [3, 5, *[1] * 60]]}
        pd.DataFrame(history).to_parquet(root / split / "history.parquet")
    return root


@pytest.mark.parametrize("zipped", [False, True])
def test_ebnerd(tmp_path, spelled, zipped):
    root = write_ebnerd(tmp_path / "ebnerd_demo", "train", "validation")
    data = load_dataset(pack(root, tmp_path / "ebnerd_demo.zip") if zipped else root)
    past, time = "3" + " 1" * 60, "2023-05-02T00:00:00"
    expected = [("7", time, past, "1 2", "01"), ("8", time, "", "3 ? 1", "010"), ("7", time, past, "2 3", "01")]
    assert spelled(data.dev) == expected
    assert (data.name, data.dev.format, list(data.dev.ids)) == ("ebnerd_demo", "ebnerd", ["0"] * 3)
    assert data.dev.histories.starts[0] == data.dev.histories.starts[2]
    assert "not in view, ignored: 1." in data.dev.notes[0]
    assert data.dev.attributes["article_id"].to_pylist() == [3, 3, 3]
    articles = data.articles
    assert articles is data.train.articles is data.dev.articles
    assert [*articles.abstracts, *articles.subcategories] == ["Først", "", "", "4", "", ""]
    assert (articles.categories[0], articles.published[0].item()) == ("sport", datetime(2023, 5, 1))


def test_ebnerd_history_times_made_up_rows_and_other_columns(tmp_path):
    root = write_ebnerd(tmp_path / "ebnerd_testset", "test")
    history, behaviors = root / "test/history.parquet", root / "test/behaviors.parquet"
    days = list(pd.date_range("2023-01-01", periods=62))
    pd.read_parquet(history).assign(impression_time_fixed=[days[:1], days]).to_parquet(history)
    pd.read_parquet(behaviors).assign(is_beyond_accuracy=[True, False, False], read_time=5).to_parquet(behaviors)
    log = load_dataset(root).test
    assert log.history_times[log.histories.take(slice(1)).positions()].tolist() == [days[0], *days[2:]]  # 5 is unknown
    assert (log.made_up.tolist(), log.take(slice(1, 3)).made_up.tolist()) == ([True, False, False], [False, False])
    assert {name: column.to_pylist() for name, column in log.attributes.items()} == {"article_id": [3, 3, 3]}
    times = [datetime(2023, 5, 2), datetime(2203, 5, 2), datetime(2023, 5, 2)]
    pd.read_parquet(behaviors).assign(impression_time=times).to_parquet(behaviors)
    with pytest.raises(KerasrecError, match="row 2: the time 2203-05-02T00:00:00 is far"):
        load_dataset(root).split("test")


def test_ebnerd_test_set_and_single_split(tmp_path):
    root = write_ebnerd(tmp_path / "ebnerd_demo", "train", "validation")
    packed = pack(write_ebnerd(tmp_path / "ebnerd_testset", "test"), tmp_path / "ebnerd_testset.zip", "ebnerd_testset/")
    assert load_dataset(packed).test.clicked is None
    assert load_dataset(root / "validation").split_names == ("dev",)
    assert load_dataset(tmp_path).split_names == ("train", "dev", "test")
    (root / "train/history.parquet").unlink()
    with pytest.raises(KerasrecError, match=r"no history\.parquet"):
        load_dataset(root)


def test_a_root_of_folders_and_zips_is_read_lazily(inputs, tmp_path):
    shutil.copytree(inputs / "same/clean", tmp_path / "MINDlarge_train")
    pack(inputs / "same/clean", tmp_path / "MINDlarge_train.zip")
    pack(inputs / "same/dashes_in_ids", tmp_path / "MINDlarge_dev.zip", "MINDlarge_dev/")
    shutil.copytree(inputs / "refused/cut_off_download", tmp_path / "MINDlarge_test")
    data = load_dataset(tmp_path)
    assert (len(data.train.articles), len(data.dev.articles), len(data.articles)) == (12, 12, 24)
    assert data.split("valid") is data.split("validation") is data.dev
    with pytest.raises(KerasrecError, match="line 10"):
        data.split("test")
    shutil.copytree(inputs / "same/clean", tmp_path / "MINDsmall_train")
    with pytest.raises(KerasrecError, match="more than one train log"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(("name", "split"), [("clicks", "train"), ("MINDsmall_dev (1)", "dev"), ("test", "test")])
def test_a_single_split_serves_any(inputs, tmp_path, monkeypatch, name, split):
    folder = shutil.copytree(inputs / "same/clean", tmp_path / name)
    monkeypatch.chdir(folder)
    for source in (folder, ".", "behaviors.tsv", pack(folder, tmp_path / f"{name}.zip")):
        data = load_dataset(source)
        assert [name for name in ("train", "dev", "test") if getattr(data, name)] == [split]
        assert data.split("train") is data.split("dev") is data.split("test")


def test_a_root_does_not_pass_train_off_as_dev(inputs, tmp_path):
    shutil.copytree(inputs / "same/clean", tmp_path / "train")
    with pytest.raises(KerasrecError, match="has no dev split"):
        load_dataset(tmp_path).split("dev")


def test_unusable_sources(inputs, tmp_path, monkeypatch):
    packed = pack(inputs / "same/clean", tmp_path / "a.zip")
    (tmp_path / "b.zip").write_bytes(packed.read_bytes()[:500])
    monkeypatch.setattr(files, "MAX_UNPACKED", 1000)
    messages = {"a.zip": "the limit is 1,000", "b.zip": "b.zip is damaged", "c": "does not exist", "": "no click log"}
    for name, message in messages.items():
        with pytest.raises(KerasrecError, match=message):
            load_dataset(tmp_path / name)


@pytest.mark.parametrize(
    "option",
    [{"encoding": "runes"}, {"date_order": "ydm"}, {"timezone": "Mars"}, {"dev_share": 1}, {"columns": "who=user"}],
)
def test_bad_options_are_named(inputs, option):
    with pytest.raises(KerasrecError, match=f"--{next(iter(option))}"):
        load_dataset(inputs / "own_logs/clean", **option)


@pytest.fixture
def parses(monkeypatch):
    """Caches files of any size, and lists the logs that had to be parsed."""
    calls = []

    def counted(read):
        return lambda *arguments: calls.append(arguments) or read(*arguments)

    monkeypatch.setattr(caching, "SMALLEST", 0)
    for name in ("read_mind", "read_events"):
        monkeypatch.setattr(loading, name, counted(getattr(loading, name)))
    return calls


@pytest.mark.parametrize("folder", ["special/unknown_articles", "special/unlabelled", "own_logs/clicks_only"])
def test_a_second_run_starts_from_the_cache(inputs, parses, caplog, folder):
    def run():
        caplog.clear()
        log = load_dataset(inputs / folder).split("dev")
        return log.fingerprint(), log.format, log.notes, log.negatives_drawn, log.unknown_history_ids, caplog.messages

    assert run() == run()
    assert len(parses) == 1


def test_the_cache_notices_changes(edited, parses, cache):
    folder = edited("same/clean", "behaviors.tsv", str)
    assert load_dataset(folder).train.clicked.sum() == 11
    edited("same/clean", "behaviors.tsv", lambda text: text.replace("N8-1", "N8-0"))
    assert load_dataset(folder).train.clicked.sum() == 10
    assert load_dataset(folder, timezone="Asia/Tokyo").train.times[0].item().hour == 0
    [entry] = (cache / "logs").iterdir()
    entry.write_bytes(entry.read_bytes()[:300])
    assert load_dataset(folder, timezone="Asia/Tokyo").train.clicked.sum() == 10
    assert len(parses) == 4


def test_small_files_and_an_unwritable_cache(inputs, cache, monkeypatch):
    assert len(load_dataset(inputs / "same/clean").train) == 10
    assert not any(cache.iterdir())
    monkeypatch.setattr(caching, "SMALLEST", 0)
    (cache / "logs").touch()
    assert len(load_dataset(inputs / "same/clean").train) == 10


@pytest.fixture
def hub(monkeypatch):
    """A stand-in for the Hugging Face Hub that gives one answer to every request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.paths.append(self.path)
            self.send_response(server.status)
            for header, value in {"ETag": '"1"', "X-Repo-Commit": "0" * 40, "Content-Length": len(server.body)}.items():
                self.send_header(header, str(value))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(server.body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.status, server.body = [], 200, b""
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_known_name_is_downloaded_once_and_only_as_needed(hub, inputs, tmp_path, caplog):
    hub.body = pack(inputs / "same/clean", tmp_path / "served.zip").read_bytes()
    assert len(load_dataset("MINDsmall").dev) == 10
    assert set(hub.paths) == {"/datasets/Recommenders/MIND/resolve/main/MINDsmall_dev.zip"}
    assert "Microsoft Research License Terms" in caplog.messages[0]
    hub.paths.clear()
    assert len(load_dataset("mindsmall_dev").split("dev")) == 10
    assert not hub.paths


@pytest.mark.parametrize("status", [200, 403, 404])
def test_an_error_page_leaves_nothing_in_the_cache(hub, cache, status):
    hub.status, hub.body = status, b"<html>Something went wrong</html>"
    with pytest.raises(KerasrecError, match=r"MINDdemo_train\.zip could not be downloaded"):
        load_dataset("MINDdemo").split("train")
    assert hub.paths
    assert list(cache.rglob("*")) == [cache / "datasets"]


def test_a_local_path_wins_over_a_name(hub, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(inputs / "same/clean", Path("MINDsmall"))
    assert len(load_dataset("MINDsmall").train) == 10
    assert not hub.paths
