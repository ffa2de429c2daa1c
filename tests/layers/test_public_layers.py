import keras
import numpy as np
import pytest

from kerasrec.layers import AdditiveAttention, CrossSelectionGate, HierarchicalClusterGCN, MaskedUserEmbedding
from tests import reference
from tests.support import scrambled

STATES = np.random.default_rng(0).normal(size=(4, 5, 6)).astype("float32")
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 1, 0, 1, 1], [0, 0, 0, 0, 0]], bool)
CLUSTERS = np.array([[9, 2, 9, 700, 0], [3, 3, 3, 1, 1], [5, 5, 5, 6, 5], [1, 1, 1, 1, 1]])


def run(layer, inputs, **arguments):
    arguments = keras.tree.map_structure(keras.ops.convert_to_tensor, arguments)
    layer(inputs, **arguments)
    return keras.ops.convert_to_numpy(scrambled(layer)(inputs, **arguments))


@pytest.mark.parametrize("units", [3, None])
def test_additive_attention_reads_only_real_steps(units):
    layer = AdditiveAttention(units)
    pooled = run(layer, STATES, mask=MASK)
    expected = [
        reference.additive_attention(x[real], *layer.get_weights()) for x, real in zip(STATES, MASK, strict=True)
    ]
    np.testing.assert_allclose(pooled, expected, atol=1e-5)
    np.testing.assert_allclose(run(layer, STATES)[0], expected[0], atol=1e-5)


def test_additive_attention_survives_huge_logits():
    layer = AdditiveAttention(3)
    layer.build(STATES.shape)
    layer.query.assign(layer.query * 1e8)
    pooled = keras.ops.convert_to_numpy(layer(STATES))
    assert all(np.abs(steps - vector).sum(axis=1).min() < 1e-5 for steps, vector in zip(STATES, pooled, strict=True))


def test_gate_values():
    layer, memory = CrossSelectionGate(), STATES[:, 0, :2]
    gated = run(layer, [STATES, memory])
    np.testing.assert_allclose(gated, reference.gate(STATES, memory[:, None], *layer.get_weights()), atol=1e-5)


def test_gcn_equals_the_dense_graph():
    layer = HierarchicalClusterGCN(depth=3)
    rows = run(layer, [STATES, CLUSTERS], mask=MASK)
    assert np.isfinite(rows).all()
    for got, x, clusters, real in zip(rows[:3], STATES, CLUSTERS, MASK, strict=False):
        np.testing.assert_allclose(got[real], reference.gcn(x[real], clusters[real], *layer.get_weights()), atol=1e-5)


def test_user_embedding_hides_whole_rows_without_rescaling():
    layer = MaskedUserEmbedding(3, 4, mask_rate=0.25, seed=0)
    known = run(layer, np.array([0, 1, 2, 3, -1]))
    assert known[1:3].all()
    assert not known[[0, 3, 4]].any()
    drawn = keras.ops.convert_to_numpy(layer(np.ones(2000, "int32"), training=True))
    hidden = ~drawn.any(axis=1)
    assert 0.2 < hidden.mean() < 0.3
    assert (drawn[~hidden] == known[1]).all()


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: AdditiveAttention(3)(STATES[0]),
        lambda: AdditiveAttention(3)(keras.Input((6,))),
        lambda: HierarchicalClusterGCN()([STATES[None], CLUSTERS[None]]),
        lambda: AdditiveAttention(0),
        lambda: CrossSelectionGate()(STATES),
        lambda: CrossSelectionGate()([STATES, STATES]),
        lambda: HierarchicalClusterGCN()([STATES, CLUSTERS[0]]),
        lambda: HierarchicalClusterGCN(depth=0),
        lambda: MaskedUserEmbedding(3, 4, mask_rate=2),
    ],
)
def test_bad_shapes_and_arguments_are_named(attempt):
    with pytest.raises(ValueError, match=r"Expected|must"):
        attempt()


@pytest.mark.filterwarnings("error:.*mask")
def test_all_four_in_an_ordinary_model(tmp_path):
    keras.utils.set_random_seed(0)
    items, categories, user = (keras.Input(shape, dtype="int32") for shape in ((None,), (None,), ()))
    states = keras.layers.Embedding(10, 6, mask_zero=True)(items)
    states = CrossSelectionGate()([states, MaskedUserEmbedding(5, 3)(user)])
    pooled = AdditiveAttention(4)(HierarchicalClusterGCN(2, dropout=0.1)([states, categories]))
    model = keras.Model([items, categories, user], keras.layers.Dense(1)(pooled))
    model.compile(keras.optimizers.Adam(0.05), "mse")
    x = [np.arange(20).reshape(4, 5) % 9 * MASK, CLUSTERS, np.arange(4)]
    losses = model.fit(x, np.arange(4.0), epochs=15, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2

    model.save(tmp_path / "own.keras")
    longer = [np.pad(x[0], ((0, 0), (2, 3))), np.pad(x[1], ((0, 0), (2, 3))), x[2]]
    loaded = keras.saving.load_model(tmp_path / "own.keras")
    np.testing.assert_allclose(loaded.predict_on_batch(longer), model.predict_on_batch(x), atol=1e-5)
