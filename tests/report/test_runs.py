import json

import pytest

from kerasrec import KerasrecError
from kerasrec.evaluation.metrics import METRICS
from kerasrec.report.runs import compare_runs, format_comparison


def write(folder, auc, seed, data="a", **given):
    def ranker(name, value):
        estimates = {metric: {"value": value, "low": value - 0.1, "high": value + 0.1} for metric in METRICS}
        return {"name": name, "label": name, "mode": None, "baseline": name == "random", **estimates}

    given["epochs"] = 2
    config = {"model": "nrms", "seed": seed, "output": str(folder), "data_fingerprint": data, "given": given, **given}
    report = {"dataset": {"name": f"{data}|", "split": "dev"}, "impressions": 9}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "metrics.json").write_text(
        json.dumps({**report, "rankers": [ranker("nrms", auc), ranker("random", 0.5)]})
    )


def test_only_runs_that_differ_in_their_seed_are_averaged(tmp_path):
    for number, run in enumerate([(0.6, 0), (0.7, 1), (0.7, 1), (0.9, 0, "b")]):
        write(tmp_path / str(number), *run)
    write(tmp_path / "deeper/4", 0.8, 0, heads=2)
    rows = compare_runs([tmp_path])
    assert [(row["data"], row["ranker"], row["seeds"], round(row["auc"]["value"], 6)) for row in rows] == [
        ("a|", "random", [], 0.5),
        ("a|", "nrms", [0, 1], 0.65),
        ("a|", "nrms heads=2", [0], 0.8),
        ("b|", "random", [], 0.5),
        ("b|", "nrms", [0], 0.9),
    ]
    line = " ".join(format_comparison(rows).splitlines()[3].split())
    assert line == r"| a\|, dev | nrms | 2 | 65.0 (55.0–75.0) | 10.0 | 65.0 | 65.0 | 65.0 |"


def test_a_folder_with_no_run_or_a_damaged_one_is_refused(tmp_path):
    with pytest.raises(KerasrecError, match="no finished run"):
        compare_runs([tmp_path / "missing"])
    write(tmp_path / "run", 0.6, 0)
    (tmp_path / "run/metrics.json").write_text('{"auc": ')
    with pytest.raises(KerasrecError, match="does not hold a run"):
        compare_runs([tmp_path])
