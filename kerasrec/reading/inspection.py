"""What a data set holds, in figures."""

from typing import Any

import numpy as np
import pyarrow as pa

from kerasrec.data.dataset import Dataset
from kerasrec.data.log import UNKNOWN, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.reading.table import TEXT, lookup

_ROWS = {
    "impressions": "Impressions",
    "readers": "Readers",
    "anonymous_impressions": "Anonymous impressions",
    "candidate_articles": "Articles among candidates",
    "clicks": "Clicks",
    "late_clicks": "Clicks later than their list",
    "one_class_impressions": "With no click, or only clicks",
    "first_time": "First time (UTC)",
    "last_time": "Last time (UTC)",
    "history_length": "History (median / mean / max)",
    "empty_histories": "Empty histories",
    "candidates": "Candidates (median / mean / max)",
    "unknown_candidates": "Unknown candidates",
    "unknown_history_ids": "Unknown ids in histories",
    "unseen_readers": "Readers not in train",
    "unseen_articles": "Candidate articles not in train",
}


def inspect(dataset: Dataset) -> dict[str, Any]:
    """Reads every split and describes it, in values that `json.dumps` accepts.

    `unseen_readers` and `unseen_articles` are the shares of a split's distinct readers and candidate articles that
    appear nowhere in `train`. A figure that does not apply is `None`.
    """
    logs = {name: dataset.split(name) for name in dataset.split_names}
    splits = {name: _describe(log) for name, log in logs.items()}
    if (train := logs.get("train")) is not None:
        readers = train.reader_ids()
        seen = train.articles.ids[train.mentioned_articles()]
        for name in logs.keys() - {"train"}:
            log = logs[name]
            splits[name]["unseen_readers"] = _share_outside(log.reader_ids(), readers)
            shown = log.articles.ids[log.candidates.holds(len(log.articles))]
            splits[name]["unseen_articles"] = _share_outside(shown, seen)
    articles = dataset.articles
    texts = {
        "title": articles.titles,
        "abstract": articles.abstracts,
        "category": articles.categories,
        "subcategory": articles.subcategories,
    }
    empty = {name: int((column == "").sum()) for name, column in texts.items()}
    return {
        "name": dataset.name,
        "format": next(iter(logs.values())).format,
        "articles": {
            "count": len(articles),
            "categories": len(set(articles.categories) - {""}),
            "subcategories": len(set(articles.subcategories) - {""}),
            "empty": empty | {"published": int(np.isnat(articles.published).sum())},
        },
        "splits": splits,
        "other_events": next(iter(logs.values())).other_events,
        "notes": list(dict.fromkeys(note for log in logs.values() for note in log.notes)),
    }


def format_inspection(report: dict[str, Any]) -> str:
    """What `inspect` returns, as text for a terminal. The notes are left out, since reading has warned of them."""
    articles, splits = report["articles"], report["splits"]
    passed_over = ", ".join(f"{name or 'unnamed'} {count:,}" for name, count in report["other_events"].items())
    empty = ", ".join(f"{name} {count:,}" for name, count in articles["empty"].items() if count) or "none"
    rows = [["", *splits]]
    for key, label in _ROWS.items():
        if any(split[key] is not None for split in splits.values()):
            rows.append([label, *(_cell(split[key]) for split in splits.values())])
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        [
            f"{report['name']} ({report['format']} format)",
            f"{articles['count']:,} articles in {articles['categories']:,} categories and "
            f"{articles['subcategories']:,} subcategories. Empty fields: {empty}.",
            *([f"Events passed over: {passed_over}."] if passed_over else []),
            "",
            *("   ".join([label.ljust(first), *map(str.rjust, cells, others, strict=True)]) for label, *cells in rows),
        ]
    )


def _describe(log: Impressions) -> dict[str, Any]:
    clicks = None if log.clicked is None else _count(log.candidates, log.clicked)
    return {
        "impressions": len(log),
        "readers": len(log.reader_ids()),
        "anonymous_impressions": int((log.users == UNKNOWN).sum()),
        "candidate_articles": int(log.candidates.holds(len(log.articles)).sum()),
        "clicks": None if clicks is None else int(clicks.sum()),
        "late_clicks": _late_clicks(log),
        "one_class_impressions": None if clicks is None else int((clicks % log.candidates.lengths == 0).sum()),
        "first_time": str(log.times.min().astype("datetime64[s]")),
        "last_time": str(log.times.max().astype("datetime64[s]")),
        "history_length": _spread(log.histories.lengths),
        "empty_histories": int((log.histories.lengths == 0).sum()),
        "candidates": _spread(log.candidates.lengths),
        "unknown_candidates": int(_count(log.candidates, log.candidates.values == UNKNOWN).sum()),
        "unknown_history_ids": log.unknown_history_ids,
        "negatives_drawn": log.negatives_drawn,
        "unseen_readers": None,
        "unseen_articles": None,
    }


def _late_clicks(log: Impressions) -> int | None:
    if log.clicked is None or log.click_times is None:
        return None
    times = log.click_times[log.candidates.positions()]
    return int(np.sum(log.labels.flat() & (times > np.repeat(log.times, log.candidates.lengths))))


def _count(lists: Ragged, marked: np.ndarray) -> np.ndarray:
    """How many marked values each row holds."""
    places = np.flatnonzero(marked)
    return np.searchsorted(places, lists.stops) - np.searchsorted(places, lists.starts)


def _share_outside(ids: np.ndarray, seen: np.ndarray) -> float | None:
    return float(np.mean(lookup(pa.array(ids, TEXT), pa.array(seen, TEXT)) < 0)) if len(ids) else None


def _spread(lengths: np.ndarray) -> dict[str, float]:
    return {"median": float(np.median(lengths)), "mean": float(lengths.mean()), "max": int(lengths.max())}


def _cell(value: Any) -> str:
    match value:
        case dict():
            return f"{value['median']:g} / {value['mean']:.1f} / {value['max']:,}"
        case float():
            return f"{value:.1%}"
        case int():
            return f"{value:,}"
    return value or "-"
