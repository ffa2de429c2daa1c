import keras
import numpy as np
import pytest

import kerasrec
from kerasrec.batching.groups import at, group, in_rows
from kerasrec.batching.packer import Packer
from kerasrec.data.ragged import Ragged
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


@pytest.mark.parametrize("name", ["lstur_ini", "cne_sue"])
def test_the_training_branch_and_a_second_pack_follow_them_too(name):
    """In training, the recurrent layers look their inputs up before the loop."""
    model = scrambled(tiny(name, dropout=0.0, **({"mask_rate": 0.0} if name == "lstur_ini" else {})))
    log = awkward()
    places, owners = in_rows(Ragged.from_lengths(log.candidates.flat(), log.candidates.lengths), 4)
    groups = group(
        model.requests(log), owners, np.arange(len(log)), 8, at(log.candidates.flat(), places, -1), lambda _: {}
    )
    packer = Packer.measured(model.features.catalogue(log.articles), groups, 100, finish=True)
    packs = [packer.pack(groups, chosen) for chosen in np.split(np.arange(len(groups)), 2)]
    inputs = {key: np.stack([pack.arrays[key] for pack in packs]) for key in packs[0].arrays}
    expected = Reference(model).scores(log)
    for pack, found in zip(packs, keras.ops.convert_to_numpy(model(inputs, training=True)), strict=True):
        real = places[pack.rows] >= 0
        np.testing.assert_allclose(found[: len(real)][real], expected[places[pack.rows][real]], atol=1e-4, rtol=1e-5)
