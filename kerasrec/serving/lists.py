"""Makes the lists of many readers together: gathers candidates, scores them, and chooses under each reader's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.serving.drafts import Draft
from kerasrec.serving.exploring import explored_slots, untried
from kerasrec.serving.messages import Query, coerce
from kerasrec.serving.ranking import Ranking
from kerasrec.serving.rules import COLD_DIVERSITY, MOST_RESULTS, Rules, as_count

_OF_QUERY, _OF_RULES = ([field.name for field in fields(kind)] for kind in (Query, Rules))
_FIELDS = [*_OF_QUERY, "k", "explain", *_OF_RULES]


@dataclass(frozen=True)
class Request:
    """A reader, and the list that is wanted for them."""

    query: Query
    k: int
    rules: Rules
    explain: bool

    def __post_init__(self) -> None:
        as_count(self.k, "k", MOST_RESULTS)

    def of(self, reader: Query | Mapping[str, Any]) -> Self:
        """This request for another reader, whose dict may also change `k`, `explain` and the rules."""
        if not isinstance(reader, Mapping):
            return replace(self, query=coerce(Query, reader))
        if unknown := [name for name in reader if name not in _FIELDS]:
            raise KerasrecError(f"A reader has no field {unknown[0]!r}. The fields are {', '.join(_FIELDS)}.")
        query, rules = ({name: reader[name] for name in names if name in reader} for names in (_OF_QUERY, _OF_RULES))
        own = replace(self.rules, **rules) if rules else self.rules
        return type(self)(Query(**query), reader.get("k", self.k), own, reader.get("explain", self.explain))


def make_lists(requests: Sequence[Request], ranking: Ranking, now: np.datetime64) -> list[Draft]:
    """Each request's finished list, which does not depend on the other requests."""
    index, activity = ranking.index, ranking.activity
    queries, clock = [request.query for request in requests], activity.clock(now)
    drafts = [Draft(index, _rules(x, ranking), x.k, now, x.query.ids, x.query.article) for x in requests]
    trials = {}
    for i, request in enumerate(requests):
        slots, seed = explored_slots(request.query, request.k, request.rules.explore, activity.state.until)
        if slots:
            trials[i] = slots, untried(index, activity, drafts[i].allows, len(slots), seed, now)

    # One round is enough, unless a cap or equal titles leave a list short.
    short, first = list(range(len(drafts))), True
    while short:
        offers: dict[int, np.ndarray] = {}
        for k in {drafts[i].k for i in short}:
            alike = [i for i in short if drafts[i].k == k]
            lists = ranking.shortlists([queries[i] for i in alike], clock, [drafts[i].allows for i in alike], k)
            offers.update(zip(alike, lists, strict=True))
        more = {i for i, rows in offers.items() if len(rows) >= drafts[i].k}
        for i, rows in offers.items() if first else ():
            new = np.setdiff1d(trials[i][1], rows) if i in trials else rows[:0]
            offers[i] = np.concatenate([drafts[i].pins, rows, new])
        short, first = [i for i in short if len(offers[i])], False
        scores = ranking.next_click([queries[i] for i in short], [offers[i] for i in short], clock) if short else []
        short = [i for i, values in zip(short, scores, strict=True) if drafts[i].offer(offers[i], values) and i in more]

    for i, trial in trials.items():
        drafts[i].explore(*trial)
    return drafts


def _rules(request: Request, ranking: Ranking) -> Rules:
    """A model without signals has nothing to go on for a stranger, and so offers some of everything."""
    model = ranking.model
    if request.rules.diversity is None and model and not model.signals and ranking.is_cold(request.query):
        return replace(request.rules, diversity=COLD_DIVERSITY)
    return request.rules
