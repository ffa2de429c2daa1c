import numpy as np
import pytest

from kerasrec.layers.masks import NeverEmpty
from tests.papers.plain import Plain
from tests.reference import softmax
from tests.support import tiny


def fast_attention(x, query_kernel, key_kernel, query_scorer, key_scorer, output_kernel):
    width, heads = query_scorer.shape
    size = -(-width // heads)

    def pooled(vectors, scorer):
        weights = softmax((vectors @ scorer).T / np.sqrt(size))
        return np.hstack([weights[h] @ vectors[:, h * size : (h + 1) * size] for h in range(heads)])

    queries = x @ query_kernel
    key = pooled(pooled(queries, query_scorer) * (x @ key_kernel), key_scorer)
    return (key * queries) @ output_kernel + queries


class Fastformer(Plain):
    def news(self, article):
        return self.pool("title", fast_attention(self.words(article), *self.w["title_fastformer"]))

    def user(self, history, reader):
        history = history * (4 if self.options.projection else 1)
        return self.pool("history", fast_attention(history, *self.w["history_fastformer"]))


@pytest.mark.parametrize("projection", [0, 7])  # two heads do not divide 7
def test_equations(projection):
    Fastformer("fastformer", projection=projection).check()


def test_a_sequence_layer_of_ones_own_keeps_its_mask_and_so_runs_without_padding():
    assert not any(isinstance(layer, NeverEmpty) for layer in tiny("fastformer").news_encoder.layers)
