import numpy as np
import pytest

from kerasrec.data.simulation import simulate
from kerasrec.report import Questions


@pytest.fixture(scope="package")
def newsroom():
    return simulate(impressions=1200, readers=150, articles=300)


@pytest.fixture(scope="package")
def sharp(newsroom):
    """Scores for `dev` that are better than any baseline's, since they peek at the labels."""
    clicked = newsroom.dev.labels.flat()
    return 3 * clicked + np.random.default_rng(0).normal(size=len(clicked))


@pytest.fixture(scope="package")
def questions(newsroom):
    return Questions(newsroom.dev, count=100)
