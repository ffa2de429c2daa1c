import numpy as np
import pytest

import kerasrec
from tests.reference import Reference
from tests.support import awkward, scrambled, tiny

CASES = [
    ("lstur_ini", {}),
    ("lstur_ini", {"long_term": False, "attention_dim": 0, "window": 4}),
    ("lstur_ini", {"short_term": False, "user_rank": 2}),
    ("lstur_con", {}),
    ("lstur_con", {"projection": 6, "history_length": 3, "title_length": 4}),
    ("cne_sue", {}),
    ("cne_sue", {"cross_selection": False, "gcn_depth": 0, "projection": 6}),
    ("cne_sue", {"cross_attention": False, "gcn_depth": 1, "cluster_attention": False}),
    ("nrms", {}),
    ("naml", {}),
]


@pytest.mark.parametrize(("name", "settings"), CASES, ids=str)
def test_packed_scores_follow_the_equations(name, settings):
    model = scrambled(tiny(name, **settings))
    expected = Reference(model).scores(awkward())
    assert expected.std() > 0.01
    np.testing.assert_allclose(kerasrec.score(model, awkward()), expected, atol=1e-4, rtol=1e-5)
