"""What each row of an events table says: a view, a click, or something else."""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.reading.schemas import shorten
from kerasrec.reading.table import Table, factorize

OTHER, UNLABELLED, VIEW, CLICKED_VIEW, CLICK, LONE_CLICK = range(6)
"""A `CLICKED_VIEW` is a row of a list that is marked as clicked. A `CLICK` may stand for its view as well, if it has
the list's time. A `LONE_CLICK` never does: a page view at that time is the page on which the list was shown."""

_YES = "1 true t yes y ja oui si sí sim wahr vrai waar sand sann sant verdadero verdadeiro vero"
_NO = "0 false f no n nein nej nei nee non não falsch faux onwaar falsk usann falskt falso"
_FLAGS = dict.fromkeys(_YES.split(), CLICKED_VIEW) | dict.fromkeys(_NO.split(), VIEW)  # spreadsheets translate them
_DECIMALS = r"^([01])([.,]0+)?([eE][+-]?0+)?$"  # as in 1.0
_PAGE_VIEWS = "page_view page_viewed page screen_view screen article_view article_viewed article_read read view_item"
_CLICKS = "select_item select_content select_promotion article_click article_clicked recommendation_click widget_click"
_VIEWS = (
    "view impression shown inview view_item_list view_promotion article_impression recommendation_impression "
    "widget_impression widget_view"
)


def read_kinds(table: Table, options: ReadOptions) -> tuple[np.ndarray, Counter[str]]:
    """Each row's kind, and how many rows of each event are `OTHER`."""
    named = options.click_events or options.view_events
    if "clicked" not in table.columns:
        if named:
            raise KerasrecError(f"{table.name} has no column of event names. Name it with --columns clicked=NAME.")
        return np.full(len(table), UNLABELLED, np.int8), Counter()
    codes, distinct = factorize(table.text("clicked"))
    words = [_word(name) for name in pc.replace_substring_regex(distinct, _DECIMALS, r"\1").to_pylist()]
    meanings = _meanings(options)
    kinds = np.array([meanings.get(word, OTHER) for word in words], np.int8)[codes]
    if not named and not _FLAGS.keys().isdisjoint(words):
        cause = "is not 1 or 0, true or false, or yes or no. If this is the wrong column, see --columns."
        table.refuse(kinds == OTHER, "clicked", cause)
        return kinds, Counter()
    if (kinds == OTHER).all():
        raise KerasrecError(
            f"{table.name}: none of the events {shorten(', '.join(distinct[:20].to_pylist()), 200)} is a click or a "
            "view. Name them with --click_events and --view_events. If this is the wrong column, see --columns."
        )
    kinds[np.array(pc.equal(table.text("article_id"), ""))] = OTHER  # such as a view of the front page
    pages = np.isin(words, _words(_PAGE_VIEWS))[codes] & (kinds == LONE_CLICK)
    if not options.click_events and pages.any() and not (kinds == VIEW).any():
        kinds[~pages] = OTHER  # with no list to label, a click only repeats its page view, or leaves the site
    counts = np.bincount(codes[kinds == OTHER], minlength=len(distinct)).tolist()
    return kinds, +Counter(dict(zip(distinct.to_pylist(), counts, strict=True)))


def _meanings(options: ReadOptions) -> dict[str, int]:
    """An option replaces the usual names of its kind, and wins over those of the other."""
    clicks, views = (_words(names, ",") for names in (options.click_events, options.view_events))
    if both := set(clicks) & set(views):
        raise KerasrecError(f"--click_events and --view_events both name {min(both)!r}.")
    usual = _FLAGS | {"click": CLICK, "clicked": CLICK} | dict.fromkeys(_words(_VIEWS), VIEW)
    usual |= dict.fromkeys(_words(f"{_PAGE_VIEWS} {_CLICKS}"), LONE_CLICK)
    meanings = {word: kind for word, kind in usual.items() if not (views if kind == VIEW else clicks)}
    meanings |= {word: usual[word] if usual.get(word, VIEW) != VIEW else LONE_CLICK for word in clicks}
    return meanings | dict.fromkeys(views, VIEW)


def _words(names: str, separator: str = " ") -> list[str]:
    return [_word(name) for name in names.split(separator) if name.strip()]


def _word(name: str) -> str:
    """`Page View`, `page_view` and `$pageview` are one name."""
    return name.lower().translate(dict.fromkeys(map(ord, " _$")))
