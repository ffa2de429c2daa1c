import numpy as np
import pytest

from kerasrec import KerasrecError
from tests.papers.plain import Plain
from tests.reference import gru, relu, self_attention
from tests.support import tiny


class Mins(Plain):
    def news(self, article):
        texts = [
            self.pool(text, self_attention(self.words(article, text), self.options.heads, *self.w[f"{text}_heads"]))
            for text in ("title", "abstract")
        ]
        labels = [relu(self.dense(f"{x}_view", self.label(article, x))) for x in ("category", "subcategory")]
        return self.pool("view", np.array(texts + labels))

    def user(self, history, reader):
        history = history * (4 if self.options.projection else 1)
        interests = [self_attention(history, 1, *self.w[f"interest_{k}"]) for k in range(self.options.channels)]
        return np.hstack([gru(x, np.zeros(x.shape[1]), *self.w[f"channel_{k}"]) for k, x in enumerate(interests)])


@pytest.mark.parametrize("options", [{}, {"projection": 6, "channels": 1}], ids=str)
def test_equations(options):
    Mins("mins", **options).check()


def test_a_channel_needs_a_dimension():
    with pytest.raises(KerasrecError, match="9 channels"):
        tiny("mins", channels=9)
