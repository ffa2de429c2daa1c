"""The signals themselves: raw counts and times, scaled for a neural network."""

import numpy as np

from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.signals.counters import (
    AFFINITY,
    BLANK_SLOT,
    CLICKS,
    EXPOSURE,
    HALF_LIVES,
    HOUR,
    LABELLED_EXPOSURE,
    SITE,
    VIEWS,
)
from kerasrec.signals.history import ARTICLE, CATEGORY, SUBCATEGORY
from kerasrec.signals.situations import Situations
from kerasrec.signals.successors import GROUPS, SPANS
from kerasrec.signals.visits import MEMORY, VISIT_GAP


def _per_half_life(name: str) -> tuple[str, ...]:
    return tuple(f"{name}_{span}" for span in HALF_LIVES)


_RATES = _per_half_life("click_rate")[2:]  # A few minutes hold too few clicks for a rate.
CLICK_FREE = (
    *_per_half_life("views"),
    *_per_half_life("exposure"),
    *("age", "idle", "list_length", "usual_list_length"),
    *("history_length", "in_history"),
    *("category_share", "subcategory_share", "category_lift", "subcategory_lift"),
    *("away", "new_since_visit", "reader_views", "reader_idle"),
)
COUNTED = (
    *CLICK_FREE,
    *_per_half_life("clicks"),
    *_RATES,
    *("reader_clicks", "has_clicks"),
)
"""The signals that need no successors. A state of kerasrec 0.2 gives these alone."""
NAMES = (
    *COUNTED,
    *_per_half_life("share"),
    *("category_share_1h", "category_share_48h", "since_first_click", "since_last_click"),
    *(f"{group}_{span}" for group in GROUPS for span in SPANS),
    *(f"{group}_evidence" for group in GROUPS),
    *("pause", "visit_clicks", "on_page", "new_since_click", "just_read"),
    *("last_category", "visit_category", "recent_category"),
)
"""The columns of a signal matrix. Those after `CLICK_FREE` need labels."""

LIMIT = 8.0
"""No signal is further from zero."""
OLDEST = 48 * HOUR
"""Longer times count as this long. Otherwise ages would grow with the log."""
_ONE_HOUR, _SIX_HOURS, _TWO_DAYS = (list(HALF_LIVES).index(span) for span in ("1h", "6h", "48h"))
_SUCCESSORS_SPANS = [list(HALF_LIVES).index(span) for span in SPANS]


def without_clicks(signals: np.ndarray) -> np.ndarray:
    """Turns signals `(..., len(NAMES))` that were computed with clicks into exactly those computed without."""
    blind = signals.copy()
    blind[..., len(CLICK_FREE) :] = 0
    return blind


def assemble(
    log: Impressions, readings: np.ndarray, recalls: np.ndarray, shares: np.ndarray, clicks: bool
) -> np.ndarray:
    """Joins the counters' readings, the readers' recalls and the histories' shares into `(candidates, COUNTED)`."""
    columns = _click_free(log, readings, recalls, shares)
    if clicks:
        columns |= _from_clicks(log, readings["counts"], recalls)
    if log.negatives_drawn:  # What a reader has read is never drawn, so these would single out a second reading.
        columns["in_history"] = columns["reader_clicks"] = np.zeros(len(shares))
    signals = np.zeros((len(shares), len(COUNTED)), np.float32)
    for name, values in columns.items():
        signals[:, NAMES.index(name)] = values
    return np.clip(signals, -LIMIT, LIMIT, out=signals)


def of_successors(
    log: Impressions,
    slots: np.ndarray,
    in_history: np.ndarray,
    counts: np.ndarray,
    readers: Situations,
    successors: tuple[np.ndarray, ...],
) -> np.ndarray:
    """The signals after `COUNTED`, from the counters' readings, the readers' situations and `Successors.read`."""
    (chances, masses, since), clicks, ages = successors, counts[..., CLICKS], readers.ages
    owners = log.candidates.owners()
    shares = (clicks[:, :SITE] + 0.1) / (clicks[:, SITE:] + 10)
    usual = shares[:, ARTICLE, _SUCCESSORS_SPANS][:, None]
    lifts = np.log(chances / usual + np.maximum(1 - masses, 0.05)[owners])  # the site's share fills in for few clicks
    in_visit = np.logical_and.accumulate(np.diff(np.minimum(ages, OLDEST), prepend=0) <= VISIT_GAP, axis=1)
    alike = (readers.categories[owners] == slots[:, CATEGORY, None]) & (clicks[:, CATEGORY, _TWO_DAYS, None] > 0)
    read = (readers.records["recent"][owners] == slots[:, ARTICLE, None]) & (slots[:, ARTICLE, None] != BLANK_SLOT)
    columns = (
        np.log(shares[:, ARTICLE]) / 2,
        np.log(shares[:, CATEGORY, [_ONE_HOUR, _TWO_DAYS]]) / 2,
        _time(since, OLDEST),
        lifts.reshape(len(slots), len(GROUPS) * len(SPANS)),
        masses[owners, :, SPANS.index("1h")],
        _time(10 * ages[:, 0], 10 * OLDEST)[owners],
        np.log1p(in_visit.sum(axis=1))[owners],
        readers.on_page[owners],
        since[:, 0] < ages[owners, 0],
        read.any(axis=1) & ~in_history,
        alike[:, 0],
        np.log1p((alike & in_visit[owners]).sum(axis=1)),
        alike.sum(axis=1) / (readers.records["clicks"][owners] + 1),
    )
    return np.clip(
        np.concatenate([x if x.ndim > 1 else x[:, None] for x in columns], 1, dtype=np.float32), -LIMIT, LIMIT
    )


def _click_free(
    log: Impressions, readings: np.ndarray, recalls: np.ndarray, shares: np.ndarray
) -> dict[str, np.ndarray]:
    owners, counts = log.candidates.owners(), readings["counts"]
    length = log.candidates.lengths[owners]
    views, exposure = counts[:, ARTICLE, :, VIEWS], counts[:, ARTICLE, :, EXPOSURE]
    usual_share = counts[:, :, _TWO_DAYS, AFFINITY] / (counts[:, :, _TWO_DAYS, VIEWS] + 1) + 0.01
    first_shown = np.nan_to_num(readings["since_first_shown"], posinf=0)
    published = _since_published(log)
    return {
        **dict(zip(_per_half_life("views"), _count(views).T, strict=True)),
        **dict(zip(_per_half_life("exposure"), _count(4 * exposure).T, strict=True)),
        "age": _time(np.where(np.isnan(published), first_shown, published), OLDEST),
        "idle": _time(readings["since_last_shown"], OLDEST),
        "list_length": _count(length),
        "usual_list_length": np.log((views[:, _SIX_HOURS] + 1) / (exposure[:, _SIX_HOURS] * length + 1)),
        "history_length": _count(np.minimum(log.histories.lengths, 50))[owners],
        "in_history": shares[:, ARTICLE] > 0,
        "category_share": _count(100 * shares[:, CATEGORY]),
        "subcategory_share": _count(100 * shares[:, SUBCATEGORY]),
        "category_lift": np.log((shares[:, CATEGORY] + 0.01) / usual_share[:, CATEGORY]),
        # Zero both for no match and for no subcategory, so that it does not tell whether the field is filled in.
        "subcategory_lift": np.log1p(shares[:, SUBCATEGORY] / usual_share[:, SUBCATEGORY]),
        "away": _time(recalls["away"], MEMORY),
        "new_since_visit": first_shown < recalls["away"],
        "reader_views": np.log1p(recalls["views"]),
        "reader_idle": _time(recalls["since_shown"], MEMORY),
    }


def _from_clicks(log: Impressions, counts: np.ndarray, recalls: np.ndarray) -> dict[str, np.ndarray]:
    clicks = counts[:, ARTICLE, :, CLICKS]
    if log.negatives_drawn:
        clicks = _disguised(log, clicks)
    chance = (counts[:, SITE, :, CLICKS] + 1) / (counts[:, SITE, :, LABELLED_EXPOSURE] + 1)
    rates = np.log((clicks + 1) / (counts[:, ARTICLE, :, LABELLED_EXPOSURE] * chance + 1))
    return {
        **dict(zip(_per_half_life("clicks"), _count(clicks).T, strict=True)),
        **dict(zip(_RATES, rates.T[-len(_RATES) :], strict=True)),
        "reader_clicks": np.log1p(recalls["clicks"]),
        "has_clicks": np.ones(len(counts)),
    }


def _disguised(log: Impressions, clicks: np.ndarray) -> np.ndarray:
    """Gives a candidate that could not have been drawn the counts of the least clicked ones in its list.

    Negatives are drawn from what was lately published or clicked. A candidate that was neither must be the click.
    """
    owners = log.candidates.owners()
    lately_clicked = clicks[:, _SIX_HOURS] >= 2.0**-4  # as much as one click a day ago
    least = np.full((len(log), clicks.shape[1]), np.inf, clicks.dtype)
    np.minimum.at(least, owners[lately_clicked], clicks[lately_clicked])
    drawable = lately_clicked | (_since_published(log) <= 24 * HOUR)
    return np.where(drawable[:, None], clicks, np.nan_to_num(least, posinf=0)[owners])


def _since_published(log: Impressions) -> np.ndarray:
    """NaN where the time is unknown, or is after the impression and so was not known then."""
    rows = log.candidates.flat()
    known = rows != UNKNOWN
    since = np.full(len(rows), np.nan)
    elapsed = log.times[log.candidates.owners()[known]] - log.articles.published[rows[known]]
    since[known] = elapsed / np.timedelta64(1, "us")
    return np.where(since >= 0, since, np.nan)


def _count(values: np.ndarray) -> np.ndarray:
    return np.log1p(values) / 2


def _time(elapsed: np.ndarray, longest: float) -> np.ndarray:
    return _count(np.minimum(elapsed, longest) / (HOUR / 6))
