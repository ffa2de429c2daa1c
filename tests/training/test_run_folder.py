"""Stopping and continuing a run, and what it refuses to do to a folder."""

import resource
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from kerasrec import KerasrecError, backend
from kerasrec.distribution import Cluster
from kerasrec.training.callbacks import KeepPlace
from kerasrec.training.folder import RunFolder
from kerasrec.training.state import RunState
from tests.support import INPUTS, tiny_flags

TRAIN = ["train", f"--data={INPUTS / 'same/clean'}", *tiny_flags("naml"), "--text_model=none", "--validation_share=0"]
TRAIN += ["--questions=0"]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_ctrl_c_saves_and_only_the_same_run_continues(command, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    arguments, folder = [*TRAIN, "--epochs=1", "--batch_size=2"], RunFolder(Path("runs/naml-1"))
    handler = signal.getsignal(signal.SIGINT)  # a job in the background starts with it ignored
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(KeepPlace, "on_train_batch_begin", lambda *_, **__: signal.raise_signal(signal.SIGINT))
        command(*arguments)
    assert signal.getsignal(signal.SIGINT) is handler
    assert RunState.load(folder.checkpoint).step == 1

    saved, other = contents(folder.path), f"--data={INPUTS / 'special/one_class_impressions'}"
    for flag, name in ("--seed=1", "seed was 0 and is now 1"), ("--dropout=0.5", "dropout was"), (other, "data was"):
        kept = [word for word in arguments if word.partition("=")[0] != flag.partition("=")[0]]
        assert name in command(*kept, f"--output={folder.path}", flag)[2]
    assert contents(folder.path) == saved
    assert RunFolder.numbered(Path("runs/naml"), {"seed": 1}, restart=False).path == Path("runs/naml-2")
    assert RunFolder(folder.path, restart=True).state({"seed": 1}) == RunState({"seed": 1})

    status, _, err = command(*arguments, "--tensorboard")
    assert status == 0
    assert "checkpoint at epoch 1, step 1" in err
    assert not folder.unfinished
    assert "epoch_loss" in EventAccumulator(str(folder.path / "tensorboard/train")).Reload().Tags()["tensors"]


def test_a_first_epoch_that_diverges_leaves_nothing_to_refuse_the_next_try(command, monkeypatch):
    def diverge(model, *_, callbacks, **__):
        events = keras.callbacks.CallbackList(callbacks[:2], model=model)
        events.on_epoch_begin(0)
        events.on_train_batch_end(0, {"loss": np.nan})
        events.on_epoch_end(0, {"loss": np.nan})

    monkeypatch.setattr(keras.Model, "fit", diverge)
    assert "lower --learning_rate" in command(*TRAIN, "--output=run")[2]
    assert not Path("run").exists()


@pytest.mark.parametrize(("epochs", "file"), [(1, "checkpoint.npz"), (0, ".keras")])
def test_a_write_that_fails_leaves_the_previous_model(command, epochs, file):
    Path("run").mkdir()
    Path("run/model.keras").write_text("the previous model")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # the kernel then fails writes as on a full disk
    try:
        status, _, err = command(*TRAIN, "--output=run", "--overwrite", f"--epochs={epochs}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert f"{file}: File too large" in err
    assert "Epoch" not in err
    assert contents("run") == {"model.keras": b"the previous model"}


def test_a_folder_that_cannot_be_used_is_refused_before_training(command, monkeypatch):
    def refusal(folder):
        status, _, err = command(*TRAIN, f"--output={folder}")
        assert status == 1
        assert "Training" not in err
        return err

    Path("config.json").write_text("somebody else's")
    assert "holds config.json" in refusal(".")
    assert "Cannot write in config.json/run" in refusal("config.json/run")
    Path("busy").mkdir()
    with RunFolder(Path("busy")).claimed():
        assert "Another run" in refusal("busy")
    RunFolder(Path("busy")).checkpoint.write_text("cut short")
    assert "--restart" in refusal("busy")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert "MB free" in refusal("full")


@pytest.mark.parametrize(
    ("name", "launched", "options", "advice"),
    [
        ("tensorflow", True, {}, "--backend=jax"),
        ("tensorflow", False, {"coordinator": "127.0.0.1:1", "processes": 2}, "--backend=jax"),
        ("jax", True, {}, "--backend=torch"),
        ("jax", False, {"processes": 2}, "--coordinator"),
        ("jax", False, {"coordinator": "127.0.0.1", "processes": 2}, "HOST:PORT"),
        ("torch", False, {"distribute": True}, "torchrun"),
        ("torch", True, {"distribute": False}, "no launcher"),
    ],
)
def test_what_keras_cannot_run_is_refused_with_what_it_can(monkeypatch, name, launched, options, advice):
    monkeypatch.setattr(backend, "current", lambda: name)
    for variable in ("WORLD_SIZE", "LOCAL_RANK") if launched else ():
        monkeypatch.setenv(variable, "2")
    with pytest.raises(KerasrecError, match=advice):
        Cluster(**options).join()
