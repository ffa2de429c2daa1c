from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("KERASREC_CACHE", str(folder))
    return folder


@pytest.fixture
def inputs():
    return Path(__file__).parents[1] / "inputs"


@pytest.fixture
def spelled():
    """Spells a log out as one (reader, time, history, candidates, clicks) per impression."""

    def spell(*logs):
        return [
            (
                [*log.user_ids, None][log.users[row]],
                log.times[row].item().isoformat(),
                " ".join(log.articles.ids[log.histories[row]]),
                " ".join([*log.articles.ids, "?"][article] for article in log.candidates[row]),
                None if log.clicked is None else "".join(str(int(label)) for label in log.labels[row]),
            )
            for log in logs
            for row in range(len(log))
        ]

    return spell


@pytest.fixture
def edited(inputs, tmp_path):
    """Copies a folder of inputs, with one file's text changed. The change may return bytes."""

    def edit(folder, name, change):
        for file in (inputs / folder).iterdir():
            content = change(file.read_text("utf-8")) if file.name == name else file.read_bytes()
            (tmp_path / file.name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return edit
