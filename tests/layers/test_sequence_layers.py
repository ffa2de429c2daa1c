"""What holds for every layer on sequences."""

import keras
import numpy as np
import pytest

from kerasrec import layers
from tests import reference
from tests.support import scrambled

RNG = np.random.default_rng(0)
STATES, VECTORS = RNG.normal(size=(2, 4, 4, 6)).astype("float32"), RNG.normal(size=(2, 4, 3)).astype("float32")
MASK = np.array([[[1, 1, 1, 1], [1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]]] * 2, bool)
CASES = {
    "additive": (lambda: layers.AdditiveAttention(3), False, reference.additive_attention),
    "query": (lambda: layers.QueryAttention(5), True, lambda x, q, *weights: reference.attend(q, x, *weights)),
    "gate": (layers.CrossSelectionGate, True, reference.gate),
    "gru": (lambda: layers.MaskedGRU(3), True, reference.gru),
    "lstm": (lambda: layers.MaskedBiLSTM(2), False, lambda *arguments: reference.bilstm(*arguments)[0]),
    "self": (lambda: layers.SelfAttention(2, 3), False, lambda x, *weights: reference.self_attention(x, 2, *weights)),
    "mean": (layers.MaskedMean, False, lambda x: x.sum(axis=0) / max(len(x), 1)),
}


def numpy(outputs):
    return [keras.ops.convert_to_numpy(output) for output in keras.tree.flatten(outputs)]


@pytest.mark.parametrize("name", CASES)
def test_extra_axes_of_equal_length_and_masks_with_holes(name):
    make, with_vector, equation = CASES[name]
    layer, mask = make(), keras.ops.convert_to_tensor(MASK)
    inputs = [STATES, VECTORS] if with_vector else STATES
    layer(inputs, mask=mask)
    found = numpy(scrambled(layer)(inputs, mask=mask))[0]
    for at in np.ndindex(MASK.shape[:2]):
        expected = equation(STATES[at][MASK[at]], *[VECTORS[at]] * with_vector, *layer.get_weights())
        np.testing.assert_allclose(found[at] if layer.pools else found[at][MASK[at]], expected, atol=1e-5)


def test_attention_weights_are_those_that_make_the_output():
    masked = layers.WithMask()([STATES, MASK])
    for layer, inputs in (layers.AdditiveAttention(3), masked), (layers.QueryAttention(3), [masked, VECTORS]):
        pooled, weights = numpy(layer(inputs, return_attention_scores=True))
        np.testing.assert_allclose(weights.sum(axis=-1), MASK.any(axis=-1), atol=1e-6)
        np.testing.assert_allclose(np.einsum("bht,bhtd->bhd", weights * MASK, STATES), pooled, atol=1e-5)
    _, weights = numpy(layers.SelfAttention(2, 3)(masked, return_attention_scores=True))
    np.testing.assert_allclose(weights[0, 2].sum(axis=(0, 1)) > 0, MASK[0, 2])
    history, clusters = layers.WithMask()([STATES[0], MASK[0]]), np.array([[1, 2, 1, 0]] * 4)
    user, weights = numpy(
        layers.ClusterAttention(3)([history, 0 * STATES[0], clusters, STATES[1]], return_attention_scores=True)
    )
    np.testing.assert_allclose(user, weights @ (STATES[0] * MASK[0, ..., None]), atol=1e-5)


def test_similarity_to_long_short_and_empty_histories():
    history = np.array([[[2, 0], [0, 1], [0.6, 0.8], [-1, 0]]] * 3, "float32")
    mask = keras.ops.convert_to_tensor(np.array([[1, 1, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]], bool))
    (figures,) = numpy(layers.HistorySimilarity()([history, history[:, :1]], mask=mask))
    np.testing.assert_allclose(figures[:, 0], [[0.15, 1, 1.6 / 3], [-1, -1, -1], [0, 0, 0]], atol=1e-6)
