import csv
import io
import json

import pytest

from kerasrec import KerasrecError
from kerasrec.evaluation.metrics import METRICS
from kerasrec.report.comparison import format_comparison
from kerasrec.report.runs import compare_runs


def write(folder, auc, seed, data="a", recorded=(), **given):
    def ranker(name, value):
        estimates = {metric: {"value": value, "low": value - 0.1, "high": value + 0.1} for metric in METRICS}
        return {
            "name": name,
            "label": name,
            "mode": None,
            "baseline": name == "random",
            "diversity": value / 2,
            **estimates,
        }

    given["epochs"] = 2
    config = {"model": "nrms", "seed": seed, "output": str(folder), "data_fingerprint": data, "given": given, **given}
    report = {"dataset": {"name": f"{data}|", "split": "dev"}, "impressions": 9}
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config | dict(recorded)))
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
    metrics = r"65.00 ± 7.07 | 55.0–75.0 | 65.00 ± 7.07 | 65.00 ± 7.07 | 65.00 ± 7.07"
    assert line == rf"| a\|, dev | nrms | 2 | {metrics} | 32.50 ± 3.54 | n/a | n/a |"


def test_no_run_with_figures_of_its_own_is_dropped_and_epoch_0_is_named(tmp_path):
    for number, (auc, code, epoch) in enumerate([(0.6, "aaaaaa", 0), (0.6, "bbbbbb", 1), (0.7, "bbbbbb", 1)]):
        write(tmp_path / str(number), auc, 4, recorded={"code_fingerprint": code, "best_epoch": epoch})
    _, *rows = compare_runs([tmp_path])
    assert [(row["ranker"], row["aucs"], row["kept_epoch_0"]) for row in rows] == [
        ("nrms code=aaaaaa", [0.6], [4]),
        ("nrms code=bbbbbb", [0.6], []),
        ("nrms code=bbbbbb #2", [0.7], []),
    ]
    for format in "markdown", "latex":
        assert format_comparison(rows, format).count("(kept epoch 0: seed 4)") == 1


def test_the_paired_test_pairs_by_seed(tmp_path):
    for seed, auc in enumerate([0.60, 0.70, 0.80, 0.10]):
        write(tmp_path / f"a{seed}", auc, seed)
    for seed, auc in (2, 0.83), (0, 0.61), (1, 0.72):
        write(tmp_path / f"b{auc}", auc, seed, heads=2)
    write(tmp_path / "c", 0.9, 0, heads=3)
    random, reference, two, three = (row["test"] for row in compare_runs([tmp_path], "nrms"))
    t = 0.02 / (0.01 / 3**0.5)
    p = 1 - t / (t**2 + 2) ** 0.5  # Student's distribution with two degrees of freedom
    assert two == {"against": "nrms", "pairs": 3, "difference": pytest.approx(0.02), "p": pytest.approx(p)}
    assert (reference, random["pairs"], random["difference"], three["p"]) == (None, 4, pytest.approx(-0.05), None)
    with pytest.raises(KerasrecError, match="'nrms heads=2'"):
        compare_runs([tmp_path], "naml")


def test_lists_are_compared_where_the_same_clicks_were_replayed(tmp_path):
    def replayed(name, seed, questions, hit_rate, **given):
        write(tmp_path / name, 0.6, seed, recorded={"questions": questions}, **given)
        report = json.loads((path := tmp_path / name / "metrics.json").read_text())
        rankers = [
            {"label": label, "baseline": label != "nrms"}
            | {metric: {"value": x, "low": x, "high": x} for metric, x in [("hit_rate", value), ("mrr", value / 2)]}
            for label, value in [("nrms", hit_rate), ("most read", questions / 1000)]
        ]
        path.write_text(json.dumps(report | {"next_click": {"questions": questions, "rankers": rankers}}))

    write(tmp_path / "a", 0.7, 0, heads=1)
    replayed("b", 0, 100, 0.9, heads=2)
    replayed("c", 0, 300, 0.4)
    replayed("d", 1, 300, 0.5)
    rows = compare_runs([tmp_path], "most read")
    assert [(row["ranker"], row["hit_rates"]) for row in rows] == [
        ("random", []),
        ("most read", [0.3]),
        ("nrms heads=1", []),
        ("nrms heads=2", []),
        ("nrms", [0.4, 0.5]),
    ]
    head, _, _, most_read, *_, last = (" ".join(line.split()) for line in format_comparison(rows).splitlines())
    assert head.endswith("| Hit rate@10 | MRR@10 | Hit rate difference | Hit rate p |")
    assert most_read.endswith("| | 30.00 | 15.00 | | |")
    assert last.endswith("| 45.00 ± 7.07 | 22.50 ± 3.54 | +15.00 | 0.2 |")
    assert list(csv.DictReader(io.StringIO(format_comparison(rows, "csv"))))[-1]["next_click_hit_rate"] == "0.45"


def test_names_stay_text_in_each_format(tmp_path):
    write(tmp_path / "run", 0.6, 0, '=a_b,"\n<i>*_c_ \\input{x}&50%')
    rows = compare_runs([tmp_path], "nrms")
    assert r'| =a_b," \<i\>\*\_c\_ \\input{x}\&50%\|, dev |' in format_comparison(rows)
    latex = r'=a\_b," \textless{}i\textgreater{}{*}\_c\_ \textbackslash{}input\{x\}\&50\%\textbar{}, dev & nrms & 1 &'
    assert latex in format_comparison(rows, "latex")
    random, model = csv.DictReader(io.StringIO(format_comparison(rows, "csv")))
    assert (model["data"], model["auc"]) == (r"""'=a_b," <i>*_c_ \input{x}&50%|""", "0.6")
    assert float(random["auc_difference"]) == pytest.approx(-0.1)


def test_a_folder_with_no_run_or_a_damaged_one_is_refused(tmp_path):
    with pytest.raises(KerasrecError, match="no finished run"):
        compare_runs([tmp_path / "missing"])
    write(tmp_path / "run", 0.6, 0)
    (tmp_path / "run/metrics.json").write_text('{"auc": ')
    with pytest.raises(KerasrecError, match="does not hold a run"):
        compare_runs([tmp_path])
