import io
import json
import shutil
import zipfile
from pathlib import Path
from unittest.mock import Mock

import keras
import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError
from kerasrec.text import hub

ARTIFACTS = Path(__file__).parents[1] / "artifacts/format_1"
SAVED = ARTIFACTS / "lstur_ini.keras"


def rewritten(path, member, change):
    with zipfile.ZipFile(SAVED) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return path


def test_truncated_damaged_foreign_and_newer_files(tmp_path):
    path = tmp_path / "model.keras"
    path.write_bytes(SAVED.read_bytes()[:-100])
    with pytest.raises(KerasrecError, match="cut short"):
        kerasrec.load(path)
    for member in "model.weights.h5", "assets/lexicon.json":
        with pytest.raises(KerasrecError, match="damaged"):
            kerasrec.load(rewritten(path, member, lambda content: content[: len(content) // 2]))
    newer = rewritten(path, "config.json", lambda text: text.replace(b'"format_version": 1', b'"format_version": 99'))
    with pytest.raises(KerasrecError, match="format version 99"):
        kerasrec.load(newer)
    keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]).save(path)
    with pytest.raises(KerasrecError, match="not one of kerasrec"):
        kerasrec.load(path)


@pytest.mark.parametrize("member", ["config.json", "metadata.json", "assets/lexicon.json", "assets/tokenizer.json"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text + b" " * 2**21,
        lambda text: b"[" * 100_000,
        lambda text: b'{"config":' * 200 + text + b"}" * 200,
        lambda text: b"\xff" + text[1:],
    ],
    ids=["padded", "endless", "nested", "damaged"],
)
def test_a_bad_member_is_refused_before_keras_reads_it(tmp_path, monkeypatch, member, change):
    monkeypatch.setattr("kerasrec.saving.archive.ALWAYS_UNPACKED", 2**20)
    monkeypatch.setattr("kerasrec.saving.archive.MOST_GROWTH", 10)
    monkeypatch.setattr(keras.saving, "load_model", lambda *_, **__: None)
    with pytest.raises(KerasrecError, match=f"damaged.*{member}"):
        kerasrec.load(rewritten(tmp_path / "model.keras", member, change))


def test_a_flipped_weight_and_padded_signals_are_refused(tmp_path, monkeypatch):
    path, content = tmp_path / "model.keras", bytearray(SAVED.read_bytes())
    content[content.index(b"\x89HDF") + 20_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(KerasrecError, match=r"damaged.*model\.weights\.h5"):
        kerasrec.load(path)
    monkeypatch.setattr("kerasrec.saving.archive.ALWAYS_UNPACKED", 2**20)
    np.savez_compressed(signals := io.BytesIO(), header=np.zeros(2**21, np.uint8))
    with zipfile.ZipFile(shutil.copy(SAVED, path), "a") as archive:
        archive.writestr("assets/signals.npz", signals.getvalue())
    with pytest.raises(KerasrecError, match=r"header\.npy unpacks to"):
        kerasrec.load(path)


def test_code_in_a_file_is_not_run(tmp_path):
    mark = tmp_path / "ran"
    layer = keras.layers.Lambda(eval(f"lambda x: (open({str(mark)!r}, 'w').close(), x)[1]"), name="dot")

    def plant(text):
        config = json.loads(text)
        config["config"]["scorer"]["config"]["layers"][-1].update(keras.saving.serialize_keras_object(layer))
        return json.dumps(config)

    with pytest.raises(KerasrecError, match="holds code"):
        kerasrec.load(rewritten(tmp_path / "model.keras", "config.json", plant))
    assert not mark.exists()


def test_a_file_on_the_hub(monkeypatch, tmp_path):
    def stand_in(repository, file, **_):
        if (repository, file) != ("owner/repo", "models/news.keras"):
            raise OSError("404: not found")
        return shutil.copy(SAVED, tmp_path / "news.keras")

    monkeypatch.setattr(hub, "files", lambda repository: [])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", stand_in)
    assert kerasrec.load("hf://owner/repo/models/news.keras").name == "lstur_ini"
    with pytest.raises(KerasrecError, match=r"Cannot download.*404"):
        kerasrec.load("hf://owner/repo/other.keras")
    with pytest.raises(KerasrecError, match="must have the form"):
        kerasrec.load("hf://owner/repo")
    monkeypatch.setattr(hub, "files", Mock(side_effect=hub.Unreachable("no network")))
    assert kerasrec.load("hf://owner/repo/models/news.keras").name == "lstur_ini"
    with pytest.raises(KerasrecError, match="no network"):
        kerasrec.load("hf://owner/repo/other.keras")
