"""What holds for every model of the zoo, for those of the docs, and for a transformer as the news encoder."""

from dataclasses import replace

import numpy as np
import pytest

import kerasrec
from kerasrec import zoo
from kerasrec.data.ragged import Ragged
from kerasrec.settings import MODELS
from tests.support import OWN, article_rows, awkward, clean, scrambled, tiny, with_articles


@pytest.fixture(scope="module", params=[*MODELS, *OWN, "frozen backbone", "tuned backbone"])
def model(request):
    if request.param in (*MODELS, *OWN):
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


def test_plain_arrays_give_the_same_scores(model, scores):
    arrays = kerasrec.arrays(model, awkward())
    predicted, real = model.predict(arrays, verbose=0), arrays["candidates_mask"]
    np.testing.assert_allclose(predicted[real], scores, atol=1e-4, rtol=1e-4)
    assert predicted[~real].max() < scores.min()


def test_the_order_and_size_of_the_catalogue_change_no_score(model, scores):
    rows = [("extra", "Aardvarks win", "", "animals", ""), *article_rows(awkward().articles)[::-1]]
    np.testing.assert_allclose(kerasrec.score(model, with_articles(awkward(), rows)), scores, atol=1e-4)


def test_other_impressions_and_padding_change_no_score(model, scores):
    log = awkward()
    others = replace(
        log, candidates=log.candidates.take([1, 0, 5, 3, 4, 2]), histories=log.histories.take([4, 0, 1, 3, 5, 2])
    )
    found, expected = (
        Ragged.from_lengths(x, y.candidates.lengths)[3]
        for x, y in ((kerasrec.score(model, others), others), (scores, log))
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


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


def test_a_text_that_no_article_has_does_not_stop_training():
    log = with_articles(clean(), [(name, title, "", "", "") for name, title, *_ in article_rows(clean().articles)])
    model = tiny("naml", log)
    assert np.isfinite(model.fit(kerasrec.batches(model, log), verbose=0).history["loss"]).all()
