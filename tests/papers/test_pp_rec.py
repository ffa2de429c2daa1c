import numpy as np
import pytest

from kerasrec.signals import NAMES
from tests.papers.by_hand import ByHand, heads_attention
from tests.reference import sigmoid


class PPRec(ByHand):
    def news(self, article):
        words = self.words(article)
        if "entities" not in article:
            return self.pool("word", self.self_attention("word_heads", words))
        entities = self.sequence("entities_vectors", article, "entities")
        sides = [self.side("word", words, entities), self.side("entity", entities, words)]
        return self.pool("side", np.array(sides))

    def side(self, name, own, other):
        parts = (self.dense(f"{name}_{part}", x) for part, x in (("query", own), ("key", other), ("value", other)))
        states = self.self_attention(f"{name}_heads", own) + heads_attention(*parts, self.options.heads)
        return self.pool(name, states)

    def network(self, name, x):
        return self.dense(f"{name}_output", np.tanh(self.dense(f"{name}_hidden", x))).item()

    def user(self, clicks):
        interest = self.pool("history", self.self_attention("history_heads", clicks))
        return interest, sigmoid(self.network("share", interest))

    def score(self, clicks, candidate, history, shown):
        interest, share = self.user(clicks)
        return (1 - share) * interest @ candidate

    def offset(self, clicks, candidate, shown):
        signals = dict(zip(NAMES, self.dense("standardise", shown["signals"])[:, None], strict=True))
        recency = np.tanh(self.dense("recency_vector", signals["age"]))
        gate = sigmoid(self.network("content_gate", np.r_[candidate, recency]))
        predicted = gate * self.network("content", candidate) + (1 - gate) * self.network("recency", recency)
        return self.user(clicks)[1] * (self.dense("rate_weight", signals["click_rate_1h"]).item() + predicted)


@pytest.mark.parametrize("options", [{"projection": 6}, {"named": True, "entity_dim": 3}], ids=str)
def test_scores_follow_the_equations(options):
    """Under a projection, popularity stands outside the gate."""
    hand = PPRec("pp_rec", entities=True, **options)
    assert ("entities" in hand.model.features) == ("named" in options)
    hand.check()
