"""`kerasrec.train` beside the command."""

import json
import logging
import random
import signal
from pathlib import Path

import keras
import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError, zoo
from kerasrec.distribution import Cluster
from kerasrec.distribution.replicas import Replicas
from kerasrec.training import own_code
from tests.support import INPUTS, TINY, newsroom, tiny_flags

DATA = INPUTS / "own_logs/clean"


def host_state():
    log, handlers = logging.getLogger("kerasrec"), [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
    draws = random.getstate(), np.random.get_state()[1].tolist()
    return keras.config.dtype_policy().name, handlers, log.level, list(log.handlers), log.propagate, draws


def test_python_gives_the_weights_of_the_command_and_leaves_no_trace(command, tiny_backbone, monkeypatch):
    monkeypatch.setattr("kerasrec.training.warm_start._LEAST_STEPS", 1)
    options = {"text_model": tiny_backbone, "projection": 4, "epochs": 1, "validation_share": 0, "learning_rate": 0.1}
    options["questions"] = 0
    start = kerasrec.train("naml", DATA, **options | {"epochs": 0}, **TINY["naml"])
    before = host_state()
    run = kerasrec.train(zoo.naml, kerasrec.load_dataset(DATA), **options, **TINY["naml"])
    assert (host_state(), run.folder, list(Path().iterdir())) == (before, None, [])
    flags = [f"--{name}={value}" for name, value in options.items()]
    _, out, _ = command("train", f"--data={DATA}", *tiny_flags("naml"), *flags, "--json")
    for mine, theirs in zip(run.model.get_weights(), kerasrec.load("runs/naml-1").get_weights(), strict=True):
        np.testing.assert_array_equal(mine, theirs)
    assert json.loads(out) == run.report

    trained, first = run.report["rankers"][:2]
    assert (first["name"], first["auc"]) == ("starting model", start.report["rankers"][0]["auc"])
    assert f"clicks added {100 * (trained['auc']['value'] - first['auc']['value']):+z.1f} AUC" in run.report["verdict"]
    assert "kept epoch 0" in start.report["verdict"]


def test_ctrl_c_saves_and_reaches_the_caller(tmp_path):
    def mine(train, width):
        return zoo.nrms(train, **TINY["nrms"] | {"word_dim": width})

    interrupt = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: signal.raise_signal(signal.SIGINT))
    options = {"width": 3, "text_model": "none", "precision": "mixed_bfloat16", "validation_share": 0}
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        before = host_state()
        with pytest.raises(KeyboardInterrupt):
            kerasrec.train(mine, DATA, output=tmp_path, callbacks=[interrupt], **options)
        assert host_state() == before
    finally:
        signal.signal(signal.SIGINT, handler)
    assert [path.name for path in tmp_path.iterdir()] == ["run.checkpoint.npz"]


def test_several_seeds_continue_after_those_that_are_finished(command, capsys):
    arguments = ["train", f"--data={DATA}", *tiny_flags("nrms"), "--text_model=none", "--epochs=0", "--output=runs"]
    arguments.append("--questions=0")
    (first,) = kerasrec.train(
        "nrms", DATA, seeds=[3], text_model="none", epochs=0, output="runs", questions=0, **TINY["nrms"]
    )
    capsys.readouterr()  # an earlier command of this process may have left the log on
    _, out, err = command(*arguments, "--seeds=3,4", "--json")
    assert (first.folder, err.count("Training nrms")) == (Path("runs/seed-3"), 1)
    assert [row["seeds"] for row in json.loads(out) if row["ranker"] == "nrms"] == [[3, 4]]
    assert not np.array_equal(first.model.get_weights()[0], kerasrec.load("runs/seed-4").get_weights()[0])
    assert "--overwrite" in command(*arguments, "--seeds=3", "--dropout=0.5")[2]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("bert", DATA), {}, "must be one of"),
        ((3, DATA), {}, "a name in the zoo"),
        (("nrms", newsroom().train), {}, "whole Dataset"),
        (("nrms", newsroom()), {"dev_share": 0}, "read already"),
        (("nrms", DATA), {"seeds": [1, 1]}, "distinct"),
        (("nrms", DATA), {"head": 2}, "head"),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises(KerasrecError, match=message):
        kerasrec.train(*arguments, **options)


def test_code_counts_with_all_the_modules_that_it_imports(tmp_path):
    files = {"main.py": "import json, keras\ndef f():\n from parts import a", "parts/__init__.py": ""}
    files |= {"parts/a.py": "from .b import *", "parts/b.py": "import main", "unused.py": ""}
    (tmp_path / "parts").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    seen = [own_code.fingerprint(str(tmp_path / "main.py"))]
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\nWIDTH = 2")
        seen.append(own_code.fingerprint(str(tmp_path / "main.py")))
    assert len(set(seen)) == len(files)
    assert seen[-1] == seen[-2]


def test_hosts_join_before_they_read(monkeypatch):
    joined = []
    monkeypatch.setattr(Cluster, "join", lambda _: joined.append(True) or Replicas())

    def read():
        raise KerasrecError(f"Joined: {bool(joined)}")

    with pytest.raises(KerasrecError, match="Joined: True"):
        kerasrec.train("naml", read, coordinator="127.0.0.1:1", processes=2)
