import numpy as np

import kerasrec
from tests.papers.plain import Plain
from tests.reference import convolve, softmax
from tests.support import awkward, tiny


class Tanr(Plain):
    def news(self, article):
        return self.pool("title", convolve(self.words(article), *self.w["title_cnn"]))

    def user(self, history, reader):
        return self.pool("history", history)

    def loss(self, article):
        kernel, bias = self.w["topic_loss"]
        chances = softmax((kernel @ self.news(article) + bias)[1:])
        return -0.2 * np.log(chances[article["category"] - 1]) if article["category"] else 0


def topic_losses(model, arrays):
    articles = {name: arrays[f"candidates_{name}"][0] for name in model.news_encoder.input}
    return model.news_encoder.predict(articles, verbose=0)["loss"]


def test_equations():
    plain = Tanr("tanr")
    plain.check()
    expected = [plain.loss(article) for article in plain.articles("candidates", 0)]
    assert min(expected) == 0 < max(expected)
    np.testing.assert_allclose(topic_losses(plain.model, plain.arrays), expected, atol=1e-5)


def test_a_new_category_becomes_a_topic():
    model, unseen = tiny("tanr"), list(awkward().articles.ids).index("unseen")
    before, after = (
        topic_losses(x, kerasrec.arrays(x, awkward()))[unseen] for x in (model, kerasrec.grow(model, awkward()))
    )
    assert before == 0 < after


def test_without_the_topic_loss_no_category_is_read():
    assert "category" not in tiny("tanr", topic_weight=0).features
