"""Runs that are killed, and then continued by the same command."""

import json
import random
import signal
from pathlib import Path

import numpy as np
import pytest

import kerasrec
from kerasrec import backend
from kerasrec.data.writing import write_mind
from kerasrec.training.folder import RESULTS, RunFolder
from kerasrec.training.state import RunState
from tests.processes import jobs
from tests.support import newsroom, tiny_flags

KILLED = -signal.SIGKILL


@pytest.fixture
def train(tmp_path):
    """The command's arguments, for an output folder."""
    write_mind(newsroom().train.take(slice(250)), tmp_path / "data")
    flags = [f"--data={tmp_path / 'data'}", *tiny_flags("lstur_con"), "--text_model=none", "--batch_size=32"]
    flags.append("--questions=0")
    return lambda folder, *more: ["train", *flags, "--learning_rate=0.02", f"--output={tmp_path / folder}", *more]


def weights(folder):
    return np.concatenate([weight.ravel() for weight in kerasrec.load(folder).get_weights()])


def curve(folder):
    return json.loads(Path(folder, "metrics.json").read_text())["rankers"][0]["learning_curve"]


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(start, train, tmp_path):
    """Dropout and user masking are on, and the two runs share no process, so this shows that a seed decides a run."""
    flags = ["--epochs=5", "--patience=5"]
    start(jobs.command, train("unbroken", *flags)).finish(0)
    folder, arguments = tmp_path / "broken", train("broken", *flags, "--checkpoint_minutes=0")
    folder.mkdir()
    (folder / "notes.txt").write_text("not the run's")
    for fate in "killed soon after", "killed while writing":
        start(jobs.command, arguments, fate, saves=random.randrange(4, 10)).finish(KILLED)
    assert list(folder.glob(".partial-*"))
    assert "Continuing from the checkpoint" in start(jobs.command, arguments).finish(0)
    np.testing.assert_array_equal(weights(folder), weights(tmp_path / "unbroken"))
    for name, values in curve(tmp_path / "unbroken").items():
        np.testing.assert_allclose(curve(folder)[name], values, rtol=1e-5)
    assert {path.name for path in folder.iterdir()} == {*RESULTS, "notes.txt"}


@pytest.mark.skipif(backend.current() == "tensorflow", reason="TensorFlow trains in one process")
def test_two_processes_stop_together_and_continue(start, train, free_port, tmp_path):
    flags = ["--epochs=2", "--dropout=0", "--mask_rate=0", "--validation_share=0"]

    def pair(job, *arguments):
        """Process 0 runs the plain command, and process 1 runs `job`."""
        port = free_port()
        for number, (function, *rest) in enumerate([(jobs.command,), (job, *arguments)]):
            cluster, environment = [f"--coordinator=127.0.0.1:{port}", "--processes=2", f"--process_id={number}"], {}
            if backend.current() == "torch":  # what torchrun sets
                cluster, environment = [], {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2"}
                environment |= dict.fromkeys(("RANK", "LOCAL_RANK"), str(number))
            yield start(function, train("pair", *flags, *cluster), *rest, environment=environment)

    chief, other = pair(jobs.command_until, signal.SIGKILL, 2)
    other.finish(KILLED)
    assert "lost contact with another process" in chief.finish(1)

    chief, other = pair(jobs.command_until, signal.SIGTERM, 3)
    other.finish(128 + signal.SIGTERM)
    assert "epoch 2, step 0" in chief.finish(128 + signal.SIGTERM)
    assert RunState.load(RunFolder(tmp_path / "pair").checkpoint).step == 3

    chief, other = pair(jobs.command)
    assert "Epoch" not in other.finish(0)
    assert "epoch 2, step 3" in chief.finish(0)
    start(jobs.command, train("alone", *flags, "--packs=2")).finish(0)
    np.testing.assert_allclose(weights(tmp_path / "pair"), weights(tmp_path / "alone"), rtol=0, atol=1e-4)
