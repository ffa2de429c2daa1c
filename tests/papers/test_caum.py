import numpy as np
import pytest

from tests.papers.by_hand import ByHand, heads_attention
from tests.reference import softmax


class Caum(ByHand):
    def news(self, article):
        words = self.words(article)
        vector = self.pool("title", self.self_attention("title_heads", words))
        if "entities" in article:
            entities = self.sequence("entities_vectors", article, "entities")
            vector += self.pool("entity", self.self_attention("entity_heads", entities))
        return vector + self.dense("topic", self.w["category_vectors"][0][article["category"]])

    def score(self, clicks, candidate, history, shown):
        if not len(clicks):
            return 0
        merge, of_click, of_candidate, second, last, first_bias, second_bias = self.w["matching"]
        queries = self.dense("queries", clicks) + self.dense("candidate_query", candidate)
        distant = heads_attention(queries, self.dense("keys", clicks), self.dense("values", clicks), self.options.heads)
        (kernel, bias), padded = self.w["history_cnn"], np.pad(clicks, ((1, 1), (0, 0)))
        local = np.array([padded[i : i + 3].ravel() @ np.vstack(kernel) + bias for i in range(len(clicks))])
        merged = self.dense("local_merge", local) + self.dense("candidate_cnn", candidate) + distant @ merge
        hidden = np.tanh(np.tanh(merged @ of_click + candidate @ of_candidate + first_bias) @ second + second_bias)
        return softmax((hidden @ last)[:, 0]) @ merged @ candidate


@pytest.mark.parametrize("options", [{"projection": 6}, {"named": True, "entity_dim": 3}], ids=str)
def test_scores_follow_the_equations(options):
    hand = Caum("caum", entities=True, **options)
    assert ("entities" in hand.model.features) == ("named" in options)
    hand.check()
