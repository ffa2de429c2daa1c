import json
from zipfile import ZipFile

import numpy as np
import pytest

from kerasrec.data.log import Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.evaluation import metrics
from kerasrec.evaluation.submission import write_submission


def unlabelled(ids, lengths, format="mind"):
    """A log with only the columns that a submission reads."""
    lists, zeros = Ragged.from_rows([0] * length for length in lengths), np.zeros(len(ids), int)
    return Impressions(None, np.array(ids, object), zeros, zeros, zeros, lists, lists, None, format)


def read(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.mark.parametrize(("format", "name"), [("mind", "prediction.txt"), ("ebnerd", "predictions.txt")])
def test_every_candidate_gets_a_rank_in_file_order(tmp_path, format, name):
    log = unlabelled(["007", "0", "0", "æ"], [3, 4, 1, 0], format)
    scores = np.array([0.1, 0.9, 0.5, -np.inf, 2, 2, -np.inf, 0])
    assert write_submission(tmp_path / "out.zip", [(log, scores)]) == 4
    assert read(tmp_path / "out.zip") == {name: "007 [3,1,2]\n0 [3,1,2,4]\n0 [1]\næ []\n"}


def test_chunks_and_blocks_join_up(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK", 200)
    rng = np.random.default_rng(0)
    scores = [rng.normal(size=length) for length in rng.integers(1, 150, 30)]
    log = unlabelled([str(row) for row in range(30)], map(len, scores))
    parts = [slice(0, 0), slice(0, 11), slice(11, 30)]
    write_submission(tmp_path / "out.zip", ((log.take(part), np.concatenate([[], *scores[part]])) for part in parts))
    lines = [line.split() for line in read(tmp_path / "out.zip")["prediction.txt"].splitlines()]
    assert [name for name, _ in lines] == log.ids.tolist()
    assert [json.loads(ranks) for _, ranks in lines] == [((-row).argsort().argsort() + 1).tolist() for row in scores]


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "no impressions"),
        ([(unlabelled(["1"], [1]), [0.0]), (unlabelled(["2"], [1]), [np.nan])], "NaN"),
        ([(unlabelled(["1\n2"], [1]), [0.0])], "line break"),
    ],
)
def test_a_refusal_leaves_no_file(tmp_path, chunks, message):
    with pytest.raises(KerasrecError, match=message):
        write_submission(tmp_path / "out.zip", chunks)
    assert not list(tmp_path.iterdir())
