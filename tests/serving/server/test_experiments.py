from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest

from kerasrec.serving.experiments import Split, results
from kerasrec.store.entries import Entry, Kind
from kerasrec.store.store import Store


def answers(experiment, model, clicks):
    """An event for each answer, from a row of them for each reader."""
    return [
        Entry(
            Kind.EVENT, None, {"shown": ["N1"], "clicked": ["N1"] * int(x)}, 0, f"U{r}", experiment, model, f"{r} {n}"
        )
        for (r, n), x in np.ndenumerate(clicks)
    ]


def test_a_split_has_its_shares_and_moves_no_more_readers_than_it_must():
    narrow, wide = Split(["A", "B"], [90, 10]), Split(["A", "B"], [50, 50])
    moves = Counter((narrow.place(f"U{number}"), wide.place(f"U{number}")) for number in range(10_000))
    assert moves == pytest.approx({(0, 0): 5000, (0, 1): 4000, (1, 1): 1000}, abs=150)


def test_readers_keep_their_model_and_each_answer_counts_once(serve, address):
    replicas = [serve(models=["model", "most_read"], shares=[60, 40], store=address) for _ in range(2)]
    readers, clicked = Counter(), Counter()
    for number in range(20):
        first, second = (each.post("/recommend", json={"user": number, "k": 3}).json() for each in replicas)
        assert first["model"] == second["model"]
        shown, page = {"user": number, "request": first["request"]}, [each["id"] for each in first["articles"]]
        clicks = [{**shown, "clicked": [name]} for name in page[: number % 3]]
        replicas[number % 2].post("/events", json={"events": [shown, *clicks]}).raise_for_status()
        readers[first["model"]] += 1
        clicked[first["model"]] += bool(clicks)
    assert replicas[0].get("/readers/19").json()["events"][0]["shown"] == page
    (experiment,) = replicas[0].get("/experiments").json()
    assert {x["model"]: (x["shown"], x["clicked"]) for x in experiment["models"]} == {
        name: (readers[name], clicked[name]) for name in ("ranker", "most_read")
    }
    assert replicas[0].get("/experiments", params={"since": "2999-01-01T00:00Z"}).json() == []


def test_intervals_are_wilsons_for_strangers_and_hold_for_readers_who_differ(tmp_path):
    rng = np.random.default_rng(0)
    with Store(tmp_path / "strangers") as store:
        store.append(answers("x", "A", np.arange(400)[:, None] < 100) + answers("x", "B", np.zeros((20, 1))))
        for model, counts in zip(results(store)[0]["models"], [(100, 400), (0, 20)], strict=True):
            assert model["interval"] == pytest.approx(binomtest(*counts).proportion_ci(method="wilson"), abs=1e-3)

    with Store(tmp_path / "regulars") as store:  # simulated: both models have the rate 0.25, but readers differ widely
        for trial in range(60):
            for model in "AB":
                store.append(answers(str(trial), model, rng.random((30, 10)) < rng.beta(0.25, 0.75, (30, 1))))
        trials = [experiment["models"] for experiment in results(store)]
    assert 0.88 < np.mean([x["interval"][0] < 0.25 < x["interval"][1] for models in trials for x in models]) < 1
    assert np.mean([np.prod(second["difference_interval"]) < 0 for _, second in trials]) > 0.88
