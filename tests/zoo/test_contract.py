"""What holds for every model of the zoo, and for a transformer as the news encoder."""

from dataclasses import replace

import keras
import numpy as np
import pytest

import kerasrec
from kerasrec import zoo
from kerasrec.data.ragged import Ragged
from kerasrec.settings import MODELS
from kerasrec.training.feeding import epochs
from tests.support import article_rows, awkward, clean, scrambled, tiny, with_articles


@pytest.fixture(scope="module", params=[*MODELS, "frozen backbone", "tuned backbone"])
def model(request):
    if request.param in MODELS:
        return scrambled(tiny(request.param))
    backbone = request.getfixturevalue("tiny_backbone")
    return scrambled(zoo.naml(clean(), backbone=backbone, freeze_news=request.param == "frozen backbone"))


@pytest.fixture(scope="module")
def scores(model):
    return kerasrec.score(model, awkward())


def test_every_reader_is_scored(model, scores):
    assert np.isfinite(scores).all()
    assert scores.std() > 1e-3
    metrics = kerasrec.evaluate(model, awkward())
    assert (metrics["impressions"], metrics["skipped"]) == (6, 0)


def test_parts_are_reachable(model):
    lines = []
    model.summary(print_fn=lambda line, **_: lines.append(line))
    assert "scorer" in "".join(lines)
    assert model.news_encoder.output.shape[-1] == model.user_encoder.output.shape[-1]


def test_the_order_and_size_of_the_catalogue_change_no_score(model, scores):
    rows = [("extra", "Aardvarks win", "", "animals", ""), *article_rows(awkward().articles)[::-1]]
    np.testing.assert_allclose(kerasrec.score(model, with_articles(awkward(), rows)), scores, atol=1e-4)


def test_other_impressions_and_padding_change_no_score(model, scores):
    place = Ragged.from_lengths(scores, awkward().candidates.lengths)
    np.testing.assert_allclose(kerasrec.score(model, awkward().take(np.array([3]))), place[3], atol=1e-4)


def test_a_candidates_position_changes_no_score(model, scores):
    log = awkward()
    order = np.lexsort((-np.arange(len(scores)), log.candidates.owners()))
    turned = replace(log, candidates=replace(log.candidates, values=log.candidates.values[order]))
    np.testing.assert_allclose(kerasrec.score(model, turned), scores[order], atol=1e-4)


def test_the_latest_fifty_of_sixty_clicks_count(model, scores):
    def change(position):
        values = awkward().histories.values.copy()
        values[position] = 6
        log = replace(awkward(), histories=replace(awkward().histories, values=values))
        return np.abs(kerasrec.score(model, log) - scores).max()

    assert change(-1) > 1e-5
    if not model.signals:  # signals also count categories over the whole history
        assert change(-60) == 0


def test_an_unknown_candidate_ranks_last(model):
    values = awkward().candidates.values.copy()
    values[1] = -1
    scores = kerasrec.score(model, replace(awkward(), candidates=replace(awkward().candidates, values=values)))
    assert np.flatnonzero(~np.isfinite(scores)).tolist() == [1]
    assert scores[1] < 0


@pytest.mark.filterwarnings("error:Skipping variable")
def test_one_file_holds_the_model(model, scores, tmp_path):
    model.save(tmp_path / "model.keras")
    loaded = kerasrec.load(tmp_path / "model.keras")
    assert loaded.recipe == model.recipe
    np.testing.assert_allclose(kerasrec.score(loaded, awkward()), scores, atol=1e-6)


def test_fit_moves_every_trainable_weight(model):
    before = model.get_weights()
    start = {weight.path: weight.numpy() for weight in model.trainable_weights}
    log = clean() if model.signals else awkward()
    history = model.fit(kerasrec.batches(model, log), epochs=2, verbose=0).history
    still = [weight.path for weight in model.trainable_weights if (weight.numpy() == start[weight.path]).all()]
    model.set_weights(before)
    assert np.isfinite(history["loss"]).all()
    assert not [path for path in still if not path.endswith("key/bias")]  # a softmax ignores a BERT key's bias


def test_two_packs_in_a_step_do_not_mix(model):
    inputs, _, weights = next(epochs(model, clean(), packs=2).epoch(0))
    together = model.predict_on_batch(inputs)
    assert weights.any(axis=1).all()
    alone = keras.ops.convert_to_numpy(model({name: array[1:] for name, array in inputs.items()}))
    np.testing.assert_allclose(together[1:], alone, atol=1e-4, rtol=1e-5)
