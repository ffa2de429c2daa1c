import math

import numpy as np
import pytest

import kerasrec
from tests.papers.by_hand import ByHand
from tests.reference import softmax
from tests.support import tiny


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


class Miner(ByHand):
    def news(self, article):
        words = self.words(article)
        return self.pool("title", self.self_attention("title_heads", words))

    def interests(self, clicks, history, shown):
        logits = self.dense("codes", np.tanh(self.dense("code_map", clicks))).T
        if self.options.category_bias:
            table = unit(self.w["category_vectors"][0])
            logits += self.w["matching"][0] * table[[x["category"] for x in history]] @ table[shown["category"]]
        return softmax(logits) @ clicks

    def score(self, clicks, candidate, history, shown):
        interests = self.interests(clicks, history, shown)
        if self.options.interest_mix != "weighted":
            return getattr(np, self.options.interest_mix)(interests @ candidate)
        mapped = self.dense("interest_map", interests)
        gelu = mapped * (1 + np.vectorize(math.erf)(mapped / 2**0.5)) / 2
        return softmax(gelu @ candidate) @ interests @ candidate


@pytest.mark.parametrize(
    "options", [{}, {"interest_mix": "max", "projection": 6}, {"interest_mix": "mean", "category_bias": False}], ids=str
)
def test_scores_follow_the_equations(options):
    Miner("miner", **options).check()


def test_disagreement_is_the_mean_cosine_between_interests():
    hand, row = Miner("miner"), 3  # a list with padding
    (clicks, history), (candidates, shown) = hand.encoded("history", row), hand.encoded("candidates", row)
    cosines = [(x := unit(hand.interests(clicks, history, article))) @ x.T for article in shown]
    given = {name: x[row : row + 1] for name, x in hand.arrays.items()}
    for role, vectors in ("history", clicks), ("candidates", candidates):
        given[role] = np.pad(vectors, ((0, given[f"{role}_mask"].shape[1] - len(vectors)), (0, 0)))[None]
    given |= hand.model.user_encoder.predict_on_batch({name: given[name] for name in hand.model.user_encoder.input})
    loss = hand.model.scorer.predict_on_batch({name: given[name] for name in hand.model.scorer.input})["loss"]
    np.testing.assert_allclose(loss, [0.8 * np.mean(cosines)], atol=1e-5)


def test_an_unknown_mix_is_refused():
    with pytest.raises(kerasrec.KerasrecError, match="weighted, max, mean"):
        tiny("miner", interest_mix="sum")
