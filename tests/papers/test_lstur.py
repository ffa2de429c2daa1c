"""The paper's own form, and its ablations."""

import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError
from tests.papers.plain import Plain
from tests.reference import convolve, gru, lstm, sigmoid
from tests.support import awkward, scrambled, tiny


class Lstur(Plain):
    def news(self, article):
        options, words = self.options, self.words(article)
        states = lstm(words, *self.w["title_lstm"])[0] if options.title_lstm else convolve(words, *self.w["title_cnn"])
        title = self.pool("title", states) if options.title_attention else states.sum(axis=0) / max(len(states), 1)
        labels = [self.label(article, column) for column in ("category", "subcategory") if getattr(options, column)]
        return np.hstack([title, *labels] if options.title_first else [*labels, title])

    def user(self, history, reader):
        if (kind := self.options.history_encoder) == "attention":
            return self.pool("history", history)
        if kind == "mean":
            return history.sum(axis=0) / max(len(history), 1)
        state, weights = self.w["long_term"][0][reader] * (reader > 0), self.w["short_term"]
        if self.model.name == "lstur_con":
            return np.hstack([gru(history, np.zeros(len(weights[1])), *weights), state])
        cell = 0
        for x in history if len(history) else np.zeros((1, len(state))):  # a stock layer sees no empty sequence
            write, keep, new, read = np.split(x @ weights[0] + state @ weights[1] + weights[2], 4)
            cell = sigmoid(keep) * cell + sigmoid(write) * np.tanh(new)
            state = sigmoid(read) * np.tanh(cell)
        return state


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lstur_con", {"attention_dim": 0, "title_first": True}),
        ("lstur_ini", {"title_lstm": True, "history_encoder": "lstm", "subcategory": False}),
        ("lstur_ini", {"title_attention": False, "history_encoder": "attention", "long_term": False}),
        ("lstur_con", {"category": False, "history_encoder": "mean", "long_term": False}),
    ],
    ids=str,
)
def test_equations(name, options):
    Lstur(name, **options).check()


@pytest.mark.parametrize("kind", ["mean", "transformer"])
def test_only_a_recurrent_encoder_joins_the_long_term_vector(kind):
    with pytest.raises(KerasrecError, match="gru or lstm"):
        tiny("lstur_ini", history_encoder=kind)


def test_a_stock_rnn_still_passes_its_mask_on_after_loading(tmp_path):
    model = scrambled(tiny("lstur_con", title_lstm=True))
    model.save(tmp_path / "model.keras")
    loaded = kerasrec.load(tmp_path / "model.keras")
    np.testing.assert_allclose(kerasrec.score(loaded, awkward()), kerasrec.score(model, awkward()), atol=1e-5)
