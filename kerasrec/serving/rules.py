"""An editor's say in a list: which articles may appear, and how the best of them are chosen."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING

import numpy as np

from kerasrec.data.log import UNKNOWN
from kerasrec.errors import KerasrecError
from kerasrec.serving.messages import as_ids
from kerasrec.settings import Checked, option

if TYPE_CHECKING:  # `--help` reads the rules, and should not wait for pandas
    from kerasrec.serving.index import ArticleIndex

MOST_RESULTS = 1000
SHORTLIST = 256
"""How many articles a list is chosen from."""
COLD_DIVERSITY = 0.5
HOUR = np.timedelta64(1, "h")


@dataclass(frozen=True)
class Rules(Checked):
    """The keyword arguments of `Recommender.recommend`, and the flags of `kerasrec recommend`."""

    block: tuple[str, ...] = option((), "Articles to leave out.")
    pin: tuple[str, ...] = option((), "Articles to put first, in this order, for a reader who has not read them.")
    max_age_hours: float | None = option(None, "Leave out older articles, and those with no time of publication.", 0)
    max_per_category: int | None = option(None, "The most articles of one category.", 1)
    diversity: float | None = option(
        None,
        "From 0, the order of the scores, to 1, each article as unlike those above it as can be. The default is 0, or "
        f"{COLD_DIVERSITY} for a reader of whom nothing is known.",
        0,
        1,
    )
    keep_read: bool = option(False, "Allow articles that are in the history.")

    def __post_init__(self) -> None:
        for name, kind in ("max_age_hours", Real), ("max_per_category", Integral), ("diversity", Real):
            if not isinstance(value := getattr(self, name), kind | None):
                raise KerasrecError(f"{name} must be a {'whole ' * (kind is Integral)}number, not {value!r}.")
        super().__post_init__()
        for name in "block", "pin":
            object.__setattr__(self, name, tuple(dict.fromkeys(as_ids(getattr(self, name), name))))
        if both := set(self.block) & set(self.pin):
            raise KerasrecError(f"{min(both)!r} is both blocked and pinned.")

    def admit(self, index: ArticleIndex, history: np.ndarray, now: np.datetime64) -> tuple[np.ndarray, np.ndarray]:
        """The rows to pin, and for every row whether it may fill one of the other places."""
        pins, published = index.rows(self.pin), index.articles.published
        if UNKNOWN in pins:
            raise KerasrecError(f"Cannot pin {self.pin[pins.argmin()]!r}: there is no such article.")
        allowed = ~(published > now)
        allowed[index.known(self.block)] = False
        if not self.keep_read:
            allowed[history] = False
        pins = pins[allowed[pins]]
        allowed[pins] = False
        if self.max_age_hours is not None:
            if np.isnat(published).all():
                raise KerasrecError("max_age_hours needs times of publication, and no article has one.")
            allowed &= (now - published) / HOUR <= self.max_age_hours
        return pins, allowed


def best(values: np.ndarray, allowed: np.ndarray, count: int, sections: np.ndarray, cap: int | None) -> np.ndarray:
    """The `count` allowed rows with the highest values, best first, and with at most `cap` of them in one section."""
    costs = np.where(allowed, -values, np.inf)
    room = np.append(np.full(sections.max() + 1, cap or count), count)  # the last is for articles with no category
    found: list[int] = []
    while len(found) < count and np.isfinite(costs).any():
        rows = np.argpartition(costs, min(count, len(costs)) - 1)[:count]
        rows = rows[np.isfinite(costs[rows])]
        rows = rows[np.lexsort([rows, costs[rows]])]
        if not cap:
            return rows
        for row, section in zip(rows.tolist(), sections[rows].tolist(), strict=True):
            if room[section]:
                room[section] -= 1
                found.append(row)
        costs[rows] = costs[room[sections] == 0] = np.inf  # look again, past these rows and the full sections
    return np.array(found[:count], np.intp)


def choose(index: ArticleIndex, rows: np.ndarray, scores: np.ndarray, pins: int, k: int, rules: Rules) -> list[int]:
    """Up to `k` places in `rows`: the first `pins`, then the best of the rest under the cap and the diversity.

    Diversity is maximal marginal relevance (Carbonell and Goldstein, 1998). Two articles are alike in equal parts by
    the cosine of their vectors and by sharing a category.
    """
    sections, diversity = index.sections[rows], rules.diversity or 0.0
    merit = scores.astype(np.float64)
    if diversity and len(rows) > pins:
        merit = (1 - diversity) * (merit - merit[pins:].min()) / max(np.ptp(merit[pins:]), 1e-12)
    directions, likeness = index.directions(rows), np.zeros(len(rows))
    chosen: list[int] = []
    while len(chosen) < k and np.isfinite(merit).any():
        place = len(chosen) if len(chosen) < pins else int(np.argmax(merit - diversity * likeness))
        chosen.append(place)
        kin = (sections == sections[place]) & (sections >= 0)
        merit[place] = -np.inf
        if rules.max_per_category and kin[chosen].sum() >= rules.max_per_category:
            merit[pins:][kin[pins:]] = -np.inf
        if diversity:
            likeness = np.maximum(likeness, (directions @ directions[place] + kin) / 2)
    return chosen
