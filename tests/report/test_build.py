import json
from dataclasses import replace

import numpy as np
import pytest

from kerasrec.data.log import UNKNOWN
from kerasrec.errors import KerasrecError
from kerasrec.evaluation import counting
from kerasrec.evaluation.metrics import METRICS, ranking_metrics
from kerasrec.evaluation.past import Past
from kerasrec.report import Listed, Scored, build_report, format_table
from kerasrec.report.wording import lists_verdict, verdict
from kerasrec.signals.baselines import category_affinity, popularity


def test_models_and_baselines_are_measured_alike(newsroom, sharp):
    log = newsroom.dev
    report = build_report(log, [Scored("sharp", sharp), Scored("blunt", -sharp)], newsroom.train)
    assert report.items() >= ranking_metrics(sharp, log.labels).items()
    assert json.loads(json.dumps(report, allow_nan=False)) == report
    heat, _ = counting.popularity(Past(log, newsroom.train), log)
    scores = [sharp, -sharp, heat, popularity(log, newsroom.train)["click rate"], category_affinity(log), 0 * sharp]
    for row, expected in zip(report["rankers"], (ranking_metrics(each, log.labels) for each in scores), strict=True):
        for metric in METRICS:
            assert row[metric]["low"] <= row[metric]["value"] <= row[metric]["high"]
            assert row[metric]["value"] == pytest.approx(expected[metric])
    assert report["best_baseline"] == "category affinity"
    assert report["verdict"].startswith("sharp, the best of the 2 compared, beats every baseline (+")


def test_differences_are_paired_and_namesakes_are_numbered(newsroom, sharp):
    report = build_report(newsroom.dev, [Scored("run", sharp), Scored("run", 2 * sharp), Scored("random", -sharp)])
    gaps = {(row["ranker"], row["against"]): row["auc"] for row in report["differences"]}
    assert len(gaps) == 6
    assert gaps["run", "run #2"] == {"value": 0, "low": 0, "high": 0}
    assert gaps["random #2", "category affinity"]["high"] < 0 < gaps["run", "category affinity"]["low"]


def test_slices_hold_the_impressions_that_they_name(newsroom, sharp):
    log = replace(newsroom.dev, users=np.where(np.arange(len(newsroom.dev)) < 9, UNKNOWN, newsroom.dev.users))
    earlier = newsroom.train.take(slice(40))
    report = build_report(log, [Scored("preset", -sharp), Scored("trained", sharp)], earlier)
    known = {*earlier.histories.flat(), *earlier.candidates.flat()}
    found = {(row["group"], row["name"]): row for row in report["slices"]}
    new = np.array([known.isdisjoint(log.candidates[row][log.labels[row]]) for row in range(len(log))])
    for key, members in {
        ("reader", "seen in the train split"): np.isin(log.users, earlier.users),
        ("reader", "unseen"): ~np.isin(log.users, earlier.users),
        ("history", "10 to 49"): np.isin(log.histories.lengths, range(10, 50)),
        ("clicked article", "new"): new,
    }.items():
        expected = ranking_metrics(sharp[members[log.candidates.owners()]], log.labels.take(members))
        assert found[key]["impressions"] == expected["impressions"]
        assert found[key]["auc"]["trained"]["value"] == pytest.approx(expected["auc"])
    assert sum(row["impressions"] for row in report["slices"]) == 3 * report["impressions"]


@pytest.mark.parametrize(
    ("gaps", "words"),
    [
        ((-3, 0, 3), "m beats c, cannot be told apart from b, but loses to a (-3.0 AUC points against a, 95%"),
        ((0, 3, 3), "m beats b and c, but cannot be told apart from a ("),
        ((0, 0, 0), "m cannot be told apart from the baselines ("),
        ((-3, -3, -3), "m loses to every baseline ("),
    ],
)
def test_the_verdict_claims_only_what_the_intervals_show(gaps, words):
    estimates = [{"value": gap / 100, "low": (gap - 1) / 100, "high": (gap + 1) / 100} for gap in gaps]
    assert verdict("m", dict(zip("abc", estimates, strict=True)), "a").startswith(words)


def test_the_verdict_says_when_a_good_rankers_lists_lose_and_what_to_do(newsroom, sharp, questions):
    def report(log):
        stale = Listed("m", np.tile(np.arange(10), (len(questions), 1)), reads_signals=False)
        return build_report(log, [Scored("m", sharp)], newsroom.train, questions=questions, lists=[stale])

    shown, drawn = report(newsroom.dev), report(replace(newsroom.dev, negatives_drawn=True))
    assert json.loads(json.dumps(shown, allow_nan=False)) == shown
    ranking, lists = shown["verdict"].splitlines()
    assert ranking.startswith("Ranking the lists that were shown, m beats every baseline (+")
    assert lists.startswith("Recommending from the whole catalogue, m loses to every baseline (-")
    assert lists.endswith("serve most_read for now, and train live_ranker or add --live.")
    assert "favours what the site showed" in format_table(shown)
    assert drawn["verdict"].startswith(lists)
    assert drawn["verdict"].endswith("is no measure of real lists.")
    for low, advice in (-0.01, True), (0.01, False):
        sentence = lists_verdict("m", 1, {"a": {"value": 0.02, "low": low, "high": 0.05}}, "a", True)
        assert ("--questions" in sentence, "most_read" in sentence) == (advice, False)


def test_every_terminal_table_names_the_modes(newsroom, sharp):
    log = replace(newsroom.dev, notes=("Two rows were repeated.",))
    report = build_report(
        log, [Scored("live", sharp, "replayed clicks"), Scored("live", -sharp, "no clicks")], name="D"
    )
    head, *tables, simulated, note, last = format_table(report).split("\n\n")
    assert head.startswith("D: 200 impressions")
    assert [("(replayed clicks)" in table, "(no clicks)" in table) for table in tables] == [(True, True)] * 4
    assert f"{100 * report['auc']:.1f}" in tables[-1]
    assert "#2" not in "".join(tables)
    assert "simulated" in simulated
    assert note == "Note: Two rows were repeated."
    assert last.split() == report["verdict"].split()


def test_refusals(newsroom, sharp):
    with pytest.raises(KerasrecError, match="no labels"):
        build_report(replace(newsroom.dev, clicked=None), [Scored("m", sharp)])
    with pytest.raises(KerasrecError, match="at least one model"):
        build_report(newsroom.dev, [])
    with pytest.raises(KerasrecError, match="need the `questions`"):
        build_report(newsroom.dev, [Scored("m", sharp)], lists=[Listed("m", np.zeros((1, 10), int))])
