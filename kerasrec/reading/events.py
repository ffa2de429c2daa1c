"""A publisher's own log: one row per article shown or clicked."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kerasrec.data.dataset import SPLITS
from kerasrec.data.histories import Histories
from kerasrec.data.log import UNKNOWN, Articles, Impressions, LoneClicks
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.reading.indexing import ArticleIndex, check_candidates
from kerasrec.reading.kinds import UNLABELLED, VIEW
from kerasrec.reading.lists import attribute, find_lists, group
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.rows import PARTS, WHOLE, Rows
from kerasrec.reading.schemas import parse_columns
from kerasrec.reading.sources import Source
from kerasrec.reading.table import TEXT, lookup, strings
from kerasrec.reading.times import NAT, recent


def read_events(sources: Mapping[str, Source], articles: Articles, options: ReadOptions) -> dict[str, Impressions]:
    """Reads the events table of each split, or one under `WHOLE`, as one log in time order."""
    rows, index = Rows(sources, options), ArticleIndex(articles)
    declared = parse_columns(options.columns).get("clicked") == [""]
    if (clicks := _clicks_alone(rows, declared)) is None:
        log, firsts = _from_lists(rows, articles, index)
    else:
        log, firsts = _from_clicks(rows, clicks, articles, index, options)
    log = replace(
        log, notes=(*log.notes, *_notes(rows, log, declared)), other_events=dict(sorted(rows.other_events.items()))
    )
    log = index.check(log, rows.name)
    unlabelled = np.unique(rows.parts[(rows.kinds == UNLABELLED) & (clicks is None)])
    wanted = np.arange(len(log))[recent(log, options, rows.name)]
    parts = rows.parts[firsts[wanted]]

    splits = {}
    for part in np.unique(parts):
        split = log.take(wanted[parts == part])
        splits[PARTS[part]] = replace(split, clicked=None) if part in unlabelled else split
    whole = splits.get(WHOLE)
    if whole and whole.clicked is not None and options.dev_share and whole.times[0] < whole.times[-1]:
        return dict(zip(SPLITS, whole.split_by_time(options.dev_share), strict=False))
    if "train" in splits and len(splits) > 1:
        splits["train"] = splits["train"].labelled_at(log.times[wanted[parts != PARTS.index("train")][0]])
    return splits


def _clicks_alone(rows: Rows, declared: bool) -> np.ndarray | None:
    """If the log has no lists, the row of each click. Rows without labels are lists if they average two articles."""
    unlabelled = (rows.kinds == UNLABELLED).all()
    if not unlabelled and (rows.kinds <= VIEW).any():
        return None
    clicks, groups = group(rows, np.arange(len(rows.times))).distinct(rows)
    return None if unlabelled and not declared and len(clicks) >= 2 * (groups.max() + 1) else clicks


def _from_lists(rows: Rows, articles: Articles, index: ArticleIndex) -> tuple[Impressions, np.ndarray]:
    """A log of what was shown, and the first row of each impression."""
    for row in np.flatnonzero((rows.users == UNKNOWN) & (rows.lists == UNKNOWN) & (rows.kinds <= VIEW))[:1]:
        raise rows.fault(row, "the row has neither a user_id nor an impression_id, so it belongs to no list.")
    lists = find_lists(rows)
    firsts, (shown, owners) = lists.firsts(), lists.distinct(rows)
    shown = shown[np.argsort(owners * len(rows.places) + rows.places[shown], kind="stable")]  # each in the file's order
    candidates = Ragged.from_lengths(_articles(rows, shown, index, "candidates"), np.bincount(owners))
    check_candidates(replace(rows.table, lines=rows.table.lines[rows.places[firsts]]), candidates.lengths)
    shown_at = np.repeat(rows.times[firsts], candidates.lengths)

    clicks, places = attribute(rows, lists, shown, shown_at)
    users, times, read = rows.users[clicks], rows.times[clicks], _articles(rows, clicks, index, "histories")
    labels = places != UNKNOWN
    click_times = np.full(len(shown), NAT)
    click_times[places[labels]] = times[labels]
    lone = ~labels | (times > shown_at[places])
    numbers = np.argsort(np.argsort(rows.places[shown[candidates.starts]]))  # predictions must be matched to the file
    log = _log(rows, firsts, numbers, articles, Histories(users, times, read), candidates, ~np.isnat(click_times))
    notes = _repeats(rows, len(rows.times) - len(shown) - len(clicks) + np.count_nonzero(rows.kinds[shown] > VIEW))
    if pages := np.count_nonzero(~labels):
        notes.append(f"{rows.name}: clicks that follow no list, read as page views: {pages:,}.")
    if candidates.lengths.max() == 1:
        hint = "Rows are grouped by impression_id, or else by reader and time; see --columns."
        notes.append(f"{rows.name}: no impression has two candidates, so there is nothing to rank. {hint}")
    return replace(
        log,
        click_times=click_times if (lone & labels).any() else None,
        lone_clicks=LoneClicks(
            times[lone], users[lone], read[lone], rows.table.attributes.take(rows.places[clicks[lone]])
        ),
        notes=tuple(notes),
    ), firsts


def _from_clicks(
    rows: Rows, clicks: np.ndarray, articles: Articles, index: ArticleIndex, options: ReadOptions
) -> tuple[Impressions, np.ndarray]:
    """A log with one impression for each of the rows `clicks` that has negatives, and the row of each."""
    from kerasrec.reading.negatives import draw_candidates  # Numba is slow to import

    users, times = rows.users[clicks], rows.times[clicks]
    clicked = _articles(rows, clicks, index, "candidates", "histories")
    histories = Histories(users, times, clicked)
    read = histories.before(users, times + np.timedelta64(1, "us"))
    candidates, labels = draw_candidates(times, clicked, read, articles.published, options)
    window = f"published or clicked in the {options.live_hours:g} hours before"
    skipped = (candidates.lengths == 1) & (clicked != UNKNOWN).any()  # if no id is known, the index says so
    if skipped.all():
        raise KerasrecError(
            f"{rows.name} holds clicks alone, and no click has another article that was {window} it. "
            "Raise --live_hours, or add publication times to the articles."
        )
    usable = np.flatnonzero(~skipped)
    log = _log(rows, clicks[usable], np.arange(len(usable)), articles, histories, candidates.take(usable), labels)
    note = (
        f"{rows.name} holds clicks alone. Up to {options.drawn_negatives} negatives per click were drawn from the "
        f"articles {window} it, and were never shown. Clicks skipped for want of any: {skipped.sum():,}."
    )
    lone = LoneClicks(
        times[skipped], users[skipped], clicked[skipped], rows.table.attributes.take(rows.places[clicks[skipped]])
    )
    notes = (note, *_repeats(rows, len(rows.times) - len(clicks)))
    return replace(log, negatives_drawn=True, lone_clicks=lone, notes=notes), clicks[usable]


def _log(
    rows: Rows,
    firsts: np.ndarray,
    numbers: np.ndarray,
    articles: Articles,
    histories: Histories,
    candidates: Ragged,
    clicked: np.ndarray,
) -> Impressions:
    """The impressions that start at the rows `firsts`. One without an id takes its number, counted from 1."""
    lists, users, times = rows.lists[firsts], rows.users[firsts], rows.times[firsts]
    ids = pc.coalesce(rows.list_ids.take(pa.array(lists, mask=lists == UNKNOWN)), pa.array(numbers + 1).cast(TEXT))
    return Impressions(
        articles,
        strings(ids),
        times,
        rows.user_ids,
        users,
        histories.before(users, times),
        candidates,
        clicked,
        format="events",
        history_times=histories.times,
        attributes=rows.table.attributes.take(rows.places[firsts]),
    )


def _articles(rows: Rows, members: np.ndarray, index: ArticleIndex, *roles: str) -> np.ndarray:
    """The catalogue row of each of these rows' articles. The index notes the unknown ones under each role."""
    items = rows.items[members]
    for role in roles:
        index.rows(rows.item_ids.take(np.flatnonzero(np.bincount(items))), role)
    return lookup(rows.item_ids, index.ids)[items]


def _repeats(rows: Rows, count: int | np.integer) -> list[str]:
    return [f"{rows.name}: rows that repeat a view or a click, merged: {count:,}."] if count else []


def _notes(rows: Rows, log: Impressions, declared: bool) -> list[str]:
    """What was left out, and what was assumed of a log without clicks, whose column may only have been overlooked."""
    notes = list(rows.notes)
    if others := rows.other_events:
        counts = ", ".join(f"{name or 'unnamed'} {count:,}" for name, count in others.most_common(10))
        notes.append(
            f"{rows.name}: rows that are no view or click of an article, passed over: {others.total():,} ({counts}). "
            "See --click_events and --view_events."
        )
    if not declared and (table := rows.unlabelled) and table.unread:
        notes.append(f"{table.name} has no clicked column. If it is among {', '.join(table.unread)}, see --columns.")
    if not log.negatives_drawn and rows.kinds.max() <= VIEW:
        notes.append(f"{rows.name} marks no row as clicked. If every row is a click, use --columns clicked=.")
    return notes
