"""Checks a model that has a scorer of its own, and may read entities, one candidate at a time."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

import kerasrec
from kerasrec.data.attributes import Attributes
from tests.papers.plain import Plain
from tests.reference import mapped_mean, softmax
from tests.support import awkward, clean


def with_entities(log):
    """Two articles in three name an entity in their first two words, and another in their last."""
    titles = [title.split() if row % 3 else [] for row, title in enumerate(log.articles.titles)]
    names = [[" ".join(words[:2]), words[-1]] if words else [] for words in titles]
    entities = pa.array([[{"id": f"Q{len(name)}", "text": name} for name in row] for row in names])
    return replace(log, articles=replace(log.articles, attributes=Attributes.of({"entities": entities})))


def without_entities(log):
    return replace(log, articles=replace(log.articles, attributes=Attributes()))


def heads_attention(queries, keys, values, heads):
    parts = zip(*(np.split(x, heads, axis=1) for x in (queries, keys, values)), strict=True)
    return np.hstack([softmax(q @ k.T / np.sqrt(q.shape[1])) @ v for q, k, v in parts])


class ByHand(Plain):
    """A subclass gives `news(article)` and `score(clicks, candidate, history, shown)`. The last two are features."""

    def __init__(self, name, named=False, **options):
        logs = map(with_entities if named else without_entities, (clean(), awkward()))
        super().__init__(name, *logs, title_length=8, **options)

    def dense(self, name, x):
        kernel, *bias = self.w[name]
        return x @ kernel + sum(bias)

    def sequence(self, table, article, name, mask=None):
        return self.w[table][0][article[name][article[f"{mask or name}_mask"]]]

    def self_attention(self, name, x):
        return heads_attention(*(x @ kernel for kernel in self.w[name]), self.options.heads)

    def encoded(self, role, row):
        found = self.articles(role, row)
        if role == "candidates" and "signals" in self.arrays:
            found = [article | {"signals": x} for article, x in zip(found, self.arrays["signals"][row], strict=False)]
        vectors = np.reshape([self.vector(x) for x in found], (-1, self.model.stages.news.outputs["news"].shape[1]))
        return vectors, found

    def offset(self, clicks, candidate, shown):
        return 0

    def scores(self):
        size = 4 if self.options.projection else 1
        for row in range(len(self.log)):
            clicks, history = self.encoded("history", row)
            for candidate, shown in zip(*self.encoded("candidates", row), strict=True):
                score = self.score(size * clicks, size * candidate, history, shown)
                if self.options.projection:
                    start = mapped_mean(clicks, *self.w["mean_projection"]) @ candidate
                    score = 16 * (start + self.w["score_gate"][0].item() * score)
                yield score + self.offset(size * clicks, size * candidate, shown)

    def check(self):
        expected = np.array(list(self.scores()))
        assert expected.std() > 0.01
        assert not self.model.stages.listwise
        np.testing.assert_allclose(kerasrec.score(self.model, self.log), expected, atol=2e-4, rtol=1e-4)
