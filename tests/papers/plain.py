"""Checks a model against equations that take one article and one reader at a time."""

import numpy as np

import kerasrec
from tests.reference import additive_attention, mapped_mean
from tests.support import awkward, scrambled, tiny


class Plain:
    """A subclass gives `news(article)`, from its ids, and `user(history, reader)`, from news vectors and a row."""

    def __init__(self, name, train=None, log=None, **options):
        self.model, self.log = scrambled(tiny(name, train, history_length=6, **options)), log or awkward()
        self.options, self.arrays = self.model.options, kerasrec.arrays(self.model, self.log)
        stages = self.model.news_encoder, self.model.user_encoder, self.model.scorer
        self.w = {x.name: [np.float64(w) for w in x.get_weights()] for stage in stages for x in stage.layers}

    def dense(self, name, x):
        kernel, bias = self.w[name]
        return x @ kernel + bias

    def pool(self, name, states):
        return additive_attention(states, *self.w[f"{name}_attention"])

    def words(self, article, text="title"):
        return self.w["words"][0][article[text][article[f"{text}_mask"]]]

    def label(self, article, column):
        return self.w[f"{column}_vectors"][0][article[column]]

    def articles(self, role, row):
        found = {name.removeprefix(f"{role}_"): x[row] for name, x in self.arrays.items() if name.startswith(role)}
        return [{name: x[i] for name, x in found.items()} for i in np.flatnonzero(found["mask"])]

    def vector(self, article):
        if not self.options.projection:
            return self.news(article)
        vector = self.dense("news_projection", self.news(article))
        return vector / np.linalg.norm(vector)

    def score(self, history, candidate, reader):
        target = self.vector(candidate)
        clicks = np.reshape([self.vector(article) for article in history], (-1, len(target)))
        user = self.user(clicks, reader)
        if self.options.projection:
            user = 16 * (mapped_mean(clicks, *self.w["mean_projection"]) + self.dense("user_projection", user))
        return user @ target

    def check(self):
        readers = self.arrays.get("user", np.zeros(len(self.log), int))
        expected = [
            self.score(self.articles("history", row), candidate, reader)
            for row, reader in enumerate(readers)
            for candidate in self.articles("candidates", row)
        ]
        assert np.std(expected) > 0.01
        assert not self.model.stages.listwise
        np.testing.assert_allclose(kerasrec.score(self.model, self.log), expected, atol=1e-4, rtol=1e-4)
