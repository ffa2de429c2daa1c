import numpy as np
import pytest

import kerasrec
from tests.papers.plain import Plain
from tests.reference import convolve, mapped_mean, relu, softmax
from tests.support import clean, tiny


class Npa(Plain):
    def states(self, article):
        return convolve(self.words(article), *self.w["title_cnn"])

    def news(self, article):
        return (states := self.states(article)).sum(axis=0) / max(len(states), 1)

    def attend(self, level, states, reader):
        vector = self.w["user_vectors"][0][reader] * (reader > 0)
        query = np.tanh(self.dense(f"{level}_query", relu(self.dense(f"{level}_preference", vector))))
        return softmax(states @ query) @ states

    def score(self, history, candidate, reader):
        titles = [candidate, *(article for article in history if article["title_mask"].any())]
        read = np.array([self.attend("word", self.states(article), reader) for article in titles])
        own = self.attend("article", read[1:], reader) @ read[0]
        if not self.options.projection:
            return own
        clicks = np.reshape([self.vector(article) for article in history], (-1, self.options.projection))
        start = mapped_mean(clicks, *self.w["mean_projection"]) @ self.vector(candidate)
        return 16 * (start + self.w["score_gate"][0].item() * own)


@pytest.mark.parametrize("projection", [0, 6])
def test_equations(projection):
    plain = Npa("npa", projection=projection)
    assert 0 in plain.arrays["user"] and plain.arrays["user"].any()
    plain.check()


def test_readers_vectors_leave_zero_under_a_projection():
    model = tiny("npa", projection=6)
    model.fit(kerasrec.batches(model, clean()), verbose=0)
    assert model.user_encoder.get_layer("user_vectors").get_weights()[0].any()


def test_a_backbone_is_refused(tiny_backbone):
    with pytest.raises(kerasrec.KerasrecError, match="title's words"):
        kerasrec.zoo.npa(clean(), backbone=tiny_backbone)
