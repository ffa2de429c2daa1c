import numpy as np
import pytest

from kerasrec.data.log import UNKNOWN
from kerasrec.report.bootstrap import Bootstrap, estimate


def interval(values, users, members=None, seed=0):
    return estimate(Bootstrap(users, ~np.isnan(values), seed).means(values, members))


@pytest.mark.parametrize("readers", [400, 20_000])
@pytest.mark.parametrize("anonymous", [False, True])
def test_the_width_follows_the_number_of_independent_readers(readers, anonymous):
    values = np.repeat(np.random.default_rng(1).normal(size=readers), 4)
    users = np.full(len(values), UNKNOWN) if anonymous else np.repeat(np.arange(readers), 4)
    found = interval(values, users)
    error = values.std() / np.sqrt(len(values) if anonymous else readers)
    assert found["value"] == pytest.approx(values.mean())
    assert found["high"] - found["low"] == pytest.approx(2 * 1.96 * error, rel=0.1)


def test_the_seed_fixes_the_interval():
    values, users = np.linspace(0, 1, 50), np.arange(50)
    assert interval(values, users) == interval(values, users) != interval(values, users, seed=1)


def test_a_slice_with_few_readers_has_a_mean_and_no_interval():
    values, users = np.array([np.nan, *range(1, 50)]), np.arange(50)
    assert interval(values, users, users < 4) == {"value": 2, "low": None, "high": None}
