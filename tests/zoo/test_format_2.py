"""Files of format 2, saved on JAX. Never write them again: they stand for what users have stored."""

import json
from pathlib import Path

import numpy as np
import pytest

import kerasrec
from tests.support import newsroom

ARTIFACTS = Path(__file__).parents[1] / "artifacts/format_2"
EXPECTED = json.loads((ARTIFACTS / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_it_opens_with_its_scores(name):
    scores = kerasrec.score(kerasrec.load(ARTIFACTS / f"{name}.keras"), newsroom().dev.take(slice(3)))
    np.testing.assert_allclose(scores, EXPECTED[name]["scores"], rtol=1e-3, atol=1e-3)


def test_it_keeps_its_signals_and_its_next_click_scorer():
    log, recommender = newsroom().train, kerasrec.Recommender(ARTIFACTS / "live_ranker.keras", newsroom().articles)
    listed = recommender.recommend(["N4", "N10"], time=log.times.max(), explore=0)
    assert [article.id for article in listed] == EXPECTED["live_ranker"]["list"]
