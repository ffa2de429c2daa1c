"""What an impression's own history says about its candidates. This needs no state and has no delay."""

import numpy as np
import pandas as pd
from numba import njit

from kerasrec.data.log import UNKNOWN, Articles, Impressions

ARTICLE, CATEGORY, SUBCATEGORY = range(3)
"""The levels at which two articles can match."""


def level_names(articles: Articles, rows: np.ndarray) -> np.ndarray:
    """The id, category and subcategory of each row, `(rows, 3)`, with `""` where there is none."""
    names = np.full((len(rows), 3), "", object)
    known = rows != UNKNOWN
    for level, column in enumerate([articles.ids, articles.categories, articles.subcategories]):
        names[known, level] = column[rows[known]]
    return names


def history_shares(impressions: Impressions, length: int = 500) -> np.ndarray:
    """The share of the latest `length` clicks that match each candidate at each level, `(candidates, 3)`."""
    candidates, histories = impressions.candidates, impressions.histories.last(length)
    shown = candidates.flat()
    codes, rows = pd.factorize(np.concatenate([shown, histories.flat()]))
    names = level_names(impressions.articles, rows)
    groups = np.where(names == "", -1, pd.factorize(names.ravel())[0].reshape(names.shape))
    return _shares(groups, codes[: len(shown)], np.cumsum(candidates.lengths), codes[len(shown) :], histories.lengths)


@njit(cache=True)
def _shares(
    groups: np.ndarray, candidates: np.ndarray, stops: np.ndarray, clicks: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    shares = np.zeros((len(candidates), 3))
    tally = np.zeros((3 * len(groups) + 1, 3))  # The last row is group -1, and stays zero.
    start = oldest = 0
    for impression in range(len(stops)):
        for row in range(start, stops[impression]):  # Only these entries of the tally are read, so clear only them.
            for level in range(3):
                tally[groups[candidates[row], level], level] = 0
        for click in range(oldest, oldest + lengths[impression]):
            for level in range(3):
                group = groups[clicks[click], level]
                tally[group, level] += group >= 0
        for row in range(start, stops[impression]):
            for level in range(3):
                shares[row, level] = tally[groups[candidates[row], level], level] / max(lengths[impression], 1)
        start, oldest = stops[impression], oldest + lengths[impression]
    return shares
