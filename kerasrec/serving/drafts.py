"""One list in the making: which articles may be in it, and how the best of them are chosen."""

from collections.abc import Collection, Sequence

import numpy as np

from kerasrec.data.log import FIELDS, UNKNOWN
from kerasrec.errors import KerasrecError
from kerasrec.serving.index import ArticleIndex
from kerasrec.serving.messages import Recommendation
from kerasrec.serving.rules import HOUR, Rules, matcher

_NONE = np.zeros(0, np.int32)
_LABELS = "category", "subcategory"


class Draft:
    """Applies rules to the rows that it is given, and never to the whole catalogue.

    Args:
        index: The articles.
        rules: The editor's.
        k: The length of the list.
        now: When it is shown.
        read: The ids of the reader's clicks.
        article: The id of the page being read, which even `keep_read` leaves out.

    Attributes:
        pins: The rows that come first.
        rows: Those that were offered, beginning with the pins.
        scores: Theirs.
        chosen: The list so far, as places in `rows`.
    """

    def __init__(
        self,
        index: ArticleIndex,
        rules: Rules,
        k: int,
        now: np.datetime64,
        read: Sequence[str] = (),
        article: str | None = None,
    ) -> None:
        self._index, self._rules, self._now, self.k = index, rules, now, k
        if rules.max_age_hours is not None and not index.is_dated:
            raise KerasrecError("max_age_hours needs times of publication, and no article has one.")
        pinned = index.not_withheld(rules.pin, now) if rules.pin else ()
        if UNKNOWN in (pins := index.rows(pinned)):
            raise KerasrecError(f"Cannot pin {pinned[pins.argmin()]!r}: there is no such article.")
        self._filters = [(name, matcher(values)) for name, values in (rules.filter or {}).items()]
        self._full: list[int] = []  # sections
        self._closed = self._stories([*(() if rules.keep_read else read), *([article] if article else ())])
        if len(pins):
            pins = pins[self._passes(pins)]
            pins = pins[np.sort(np.unique(index.stories[pins], return_index=True)[1])][:k]
        self.pins = pins
        self._close(np.concatenate([index.stories[pins], self._stories(rules.block)]))
        self.rows, self.scores, self.chosen = _NONE, np.zeros(0, np.float32), list[int]()
        self._explored: set[int] = set()

    @property
    def is_full(self) -> bool:
        return len(self.chosen) == self.k

    def allows(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row could fill a slot that is still free."""
        allowed = self._passes(rows)
        if self._rules.max_age_hours is not None:
            allowed &= (self._now - self._index.articles.published[rows]) / HOUR <= self._rules.max_age_hours
        return allowed & ~np.isin(self._index.sections[rows], self._full) if self._full else allowed

    def offer(self, rows: np.ndarray, scores: np.ndarray) -> bool:
        """Chooses again, with further allowed rows. The first offer begins with the pins.

        Returns:
            Whether another offer could make the list longer. `allows` then passes only rows that would.
        """
        self.rows, self.scores = np.concatenate([self.rows, rows]), np.concatenate([self.scores, scores])
        before, self.chosen = len(self.chosen), self._choose()[0]
        if self.is_full or len(self.chosen) <= before:
            return False
        listed = self.rows[self.chosen]
        self._close(self._index.stories[listed])
        sections, counts = np.unique(self._index.sections[listed], return_counts=True)
        self._full = sections[(sections >= 0) & (counts >= (self._rules.max_per_category or self.k))].tolist()
        return True

    def explore(self, slots: Collection[int], untried: np.ndarray) -> None:
        """Gives some slots to the best of the `untried` rows that were offered and have none."""
        stories = self._index.stories[self.rows]
        waiting = np.isin(self.rows, untried) & ~np.isin(stories, stories[self.chosen])
        if waiting.any():
            self.chosen, self._explored = self._choose(slots, waiting)

    def results(self) -> list[Recommendation]:
        rows, scores, pins = self.rows[self.chosen].tolist(), self.scores[self.chosen].tolist(), len(self.pins)
        return [
            as_result(self._index, row, score, pinned=place < pins, explored=place in self._explored)
            for place, row, score in zip(self.chosen, rows, scores, strict=True)
        ]

    def _choose(self, slots: Collection[int] = (), waiting: np.ndarray = _NONE) -> tuple[list[int], set[int]]:
        """The pins, then the best of the rest under the cap and the diversity; and which of them took `slots`.

        Diversity is maximal marginal relevance (Carbonell and Goldstein, 1998). Two articles are alike in equal parts
        by the cosine of their vectors and by sharing a category.
        """
        index, pins, cap = self._index, len(self.pins), self._rules.max_per_category
        sections, stories, diversity = index.sections[self.rows], index.stories[self.rows], self._rules.diversity
        merit, likeness = self.scores.astype(np.float64), np.zeros(len(self.rows))
        if diversity and len(merit) > pins:
            merit = (1 - diversity) * (merit - merit[pins:].min()) / max(np.ptp(merit[pins:]), 1e-12)
        directions = index.directions(self.rows if diversity else _NONE)
        chosen, explored = list[int](), set[int]()
        for slot in range(min(self.k, len(merit))):
            worth = merit - diversity * likeness if diversity else merit
            if trial := slot >= pins and slot in slots and np.isfinite(worth[waiting]).any():
                worth = np.where(waiting, worth, -np.inf)
            place = slot if slot < pins else int(worth.argmax())
            if slot >= pins and worth[place] == -np.inf:
                break
            chosen.append(place)
            explored.update([place] if trial else ())
            merit[stories == stories[place]] = -np.inf
            if cap or diversity:
                kin = (sections == sections[place]) & (sections >= 0)
                if cap and kin[chosen].sum() >= cap:
                    merit[kin] = -np.inf
                if diversity:
                    likeness = np.maximum(likeness, (directions @ directions[place] + kin) / 2)
        return chosen, explored

    def _passes(self, rows: np.ndarray) -> np.ndarray:
        """The rules that bind pins too."""
        passes = self._index.visible(rows, self._now)
        if len(self._closed):
            stories = self._index.stories[rows]
            passes &= self._closed.take(self._closed.searchsorted(stories), mode="clip") != stories
        for name, matches in self._filters:
            passes &= np.fromiter(map(matches, self._column(name)[rows]), bool, len(rows))
        return passes

    def _column(self, name: str) -> np.ndarray:
        if name in _LABELS:
            return getattr(self._index.articles, FIELDS[name])
        if name not in self._index.attributes:
            names = ", ".join([*_LABELS, *self._index.attributes])
            raise KerasrecError(f"Cannot filter on {name!r}: no article has it. The fields to filter on: {names}.")
        return self._index.attributes[name]

    def _stories(self, ids: Sequence[str]) -> np.ndarray:
        return np.sort(self._index.stories[self._index.known(ids)])

    def _close(self, stories: np.ndarray) -> None:
        self._closed = np.sort(np.concatenate([self._closed, stories]))


def as_result(
    index: ArticleIndex, row: int, score: float, pinned: bool = False, explored: bool = False
) -> Recommendation:
    name, title, category = index.articles.ids[row], index.articles.titles[row], index.articles.categories[row]
    return Recommendation(name, score, title, category, pinned, (), explored, index.attributes_of(row))
