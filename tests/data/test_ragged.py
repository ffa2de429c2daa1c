import numpy as np

from kerasrec.data.ragged import Ragged


def test_holds_agrees_with_the_rows_spelled_out():
    rng = np.random.default_rng(0)
    for rows in range(40):
        starts, stops = np.sort(rng.integers(0, 31, (2, rows % 6)), axis=0)
        lists = Ragged(rng.integers(-1, 50, 30), starts, stops)
        assert set(np.flatnonzero(lists.holds(50))) == set(lists.flat()) - {-1}
