from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import kerasrec
from kerasrec.data.attributes import Attributes
from kerasrec.features.kinds import Mentions
from tests.papers.by_hand import ByHand, with_entities, without_entities
from tests.reference import relu, softmax
from tests.support import awkward, clean, scrambled, tiny

ALONG = "entities_along_title"


class Dkn(ByHand):
    def news(self, article):
        channels = {"word": self.sequence("words", article, "title")}
        for name, table in ("entity", "entities_mentions"), ("context", "context_mentions"):
            if table in self.w:
                channels[name] = np.tanh(self.dense("align", self.sequence(table, article, ALONG, "title")))
        title, pooled = np.hstack(list(channels.values())), []
        for window in range(1, self.options.window + 1):
            kernels, biases = zip(*(self.w[f"{name}_cnn_{window}"] for name in channels), strict=True)
            kernel = np.vstack(np.concatenate(kernels, axis=1))
            maps = [title[i : i + window].ravel() @ kernel + sum(biases) for i in range(len(title) - window + 1)]
            pooled.append(np.max([np.zeros(self.options.filters), *maps], axis=0))
        return np.concatenate(pooled)

    def score(self, clicks, candidate, history, shown):
        hidden = relu(self.dense("click_key", clicks) + self.dense("candidate_query", candidate))
        user = softmax(self.dense("attention", hidden)[:, 0]) @ clicks
        return self.dense("click_logit", relu(self.dense("predictor", np.r_[user, candidate]))).item()


@pytest.fixture
def vectors(tmp_path):
    """As MIND writes them. The ids in lower case are other entities."""
    lines = [f"{q}{n}\t{sign * n}\t0.5\t-1\t\n" for q, sign in (("Q", 1), ("q", -1)) for n in range(30)]
    (path := tmp_path / "entity_embedding.vec").write_text("".join(lines))
    return path


def test_scores_follow_the_equations_without_entities(caplog):
    Dkn("dkn", entities=True, projection=6).check()
    assert caplog.text.count("no entities") == 1


def test_scores_follow_the_equations_with_entities_and_contexts(vectors):
    hand = Dkn("dkn", named=True, entities=True, entity_dim=3, context_vectors=vectors, window=4)
    assert hand.arrays[f"candidates_{ALONG}"].any()
    assert "context_cnn_4" in hand.w
    hand.check()


@pytest.mark.parametrize(("name", "feature"), [("dkn", ALONG), ("caum", "entities")])
def test_entities_start_from_a_file(name, feature, vectors):
    model = tiny(name, with_entities(clean()), entities=True, entity_dim=3, entity_vectors=vectors)
    (table,) = model.news_encoder.get_layer("entities_mentions" if name == "dkn" else "entities_vectors").get_weights()
    np.testing.assert_array_equal(table[1:], [[int(id[1:]), 0.5, -1] for id in model.features[feature].known])
    with pytest.raises(kerasrec.KerasrecError, match="have no entities"):
        tiny(name, without_entities(clean()), entities=True, entity_vectors=vectors)


@pytest.mark.parametrize(
    ("entities", "expected"),
    [
        ([[("B", "Port Elm"), ("A", "Elm"), ("C", "absent"), ("D", "")], None, []], ["B", "B", "", "", "A", ""]),
        ([["Port Elm", "Elm"], ["Elm"], []], ["Port Elm", "Port Elm", "", "", "Elm", ""]),
        (["Port Elm|Elm", "", None], ["Port Elm", "Port Elm", "", "", "Elm", ""]),
    ],
)
def test_mentions_follow_the_words_of_the_title(entities, expected):
    kind = pa.list_(pa.struct({"id": pa.string(), "text": pa.string()})) if isinstance(entities[0][0], tuple) else None
    table = {"title": pa.array(["PORT Elm's elm falls on Elm", "Elmo", ""]), "entities": pa.array(entities, kind)}
    feature = Mentions("ids", "entities", length=6).fitted(table.get, None)
    ids = feature.encode(table.get)["ids"]
    assert [[["", *feature.known][i] for i in ids[row]] for row in range(3)] == [expected, [""], []]


def test_mentions_are_saved_and_grow(tmp_path):
    log = with_entities(awkward())
    model = scrambled(tiny("dkn", with_entities(clean()), entities=True, entity_dim=3))
    model.save(tmp_path / "model.keras")
    new = Attributes.of({"entities": [["juggle"]] * len(log.articles)})
    grown = kerasrec.grow(
        kerasrec.load(tmp_path / "model.keras"), replace(log, articles=replace(log.articles, attributes=new))
    )
    assert grown.features[ALONG].known == [*model.features[ALONG].known, "juggle"]
    np.testing.assert_allclose(kerasrec.score(grown, log), kerasrec.score(model, log), atol=1e-5)
