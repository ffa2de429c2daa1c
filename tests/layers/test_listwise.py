import keras
import numpy as np
from kerasrec.layers.listwise import HistorySimilarity, ListLogSoftmax, ListMean

LISTS, CANDIDATES = np.int32([[0, 0, 1, -1]]), np.int32([[[0, 1], [2, -1], [3, 0], [-1, -1]]])
VALUES = np.array([[[1, 2], [6, 99], [4, 8], [99, 99]]], "float32")


def test_a_list_spans_rows_and_skips_empty_slots():
    means = keras.ops.convert_to_numpy(ListMean()(VALUES[..., None], LISTS, CANDIDATES))[..., 0]
    np.testing.assert_allclose(means[CANDIDATES >= 0], [3, 3, 3, 6, 6])
    chances = np.exp(keras.ops.convert_to_numpy(ListLogSoftmax()(VALUES, LISTS, CANDIDATES)))[0]
    np.testing.assert_allclose(chances[:2].ravel(), np.exp([1, 2, 6, -np.inf]) / np.exp([1, 2, 6]).sum(), atol=1e-6)
    np.testing.assert_allclose(chances.sum(), 2, atol=1e-6)


def test_similarity_to_long_short_and_empty_histories():
    news = np.array([[[2, 0], [0, 1], [0.6, 0.8], [-1, 0]]], "float32")
    lanes = {"items": np.int32([[[0, 1, 2, 3], [3, 0, 0, 0]]]), "spans": np.int32([[[0, 4], [4, 1], [0, 0]]])}
    lists = {"candidates": np.zeros((1, 3, 1), "int32"), "readers": np.int32([[0, 1, 2]])}
    figures = keras.ops.convert_to_numpy(HistorySimilarity()(news, lanes, lists))[0, :, 0]
    np.testing.assert_allclose(figures, [[0.15, 1, 1.6 / 3], [-1, -1, -1], [0, 0, 0]], atol=1e-6)
