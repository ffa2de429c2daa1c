"""Turns requests' bodies into calls of the right recommender and entries of the log, and results into answers."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from kerasrec.errors import KerasrecError
from kerasrec.serving import bodies
from kerasrec.serving.answers import MOST_SHOWN, Answer, checksum
from kerasrec.serving.messages import Event, Recommendation, as_time
from kerasrec.serving.service import Service
from kerasrec.store.entries import Entry, Kind, micros, now, spelled
from kerasrec.store.tables import log

type Json = dict[str, Any]

_NO_EXPERIMENT = "0" * 8  # for a search, which no model answers


class Answering:
    """Posted times that name no zone are in `zone`."""

    def __init__(self, service: Service, zone: str) -> None:
        self._service, self._zone = service, zone

    def recommend(self, requests: Sequence[bodies.RecommendBody]) -> list[Json | KerasrecError]:
        """Scores each model's requests together. One that is refused does not fail the others."""
        outcomes: dict[int, Json | KerasrecError] = {}
        asked = defaultdict(list)
        for number, body in enumerate(requests):
            try:
                place, earlier, arguments = self._arguments(body)
                asked[place].append((number, earlier, arguments))
            except KerasrecError as error:
                outcomes[number] = error
        for place, some in asked.items():
            lists = self._service.scorer(place).recommend_batch([each[2] for each in some], return_errors=True)
            for (number, earlier, _), results in zip(some, lists, strict=True):
                if isinstance(results, KerasrecError):
                    outcomes[number] = results
                else:
                    outcomes[number] = self._answer(place, results, requests[number], earlier)
        return [outcomes[number] for number in range(len(requests))]

    def rank(self, body: bodies.RankBody) -> Json:
        place, _, arguments = self._arguments(body)
        return self._answer(place, self._service.scorer(place).rank(**arguments), body)

    def similar(self, body: bodies.SimilarBody) -> Json:
        place, earlier, arguments = self._arguments(body)
        arguments.pop("user", None)
        return self._answer(place, self._service.scorer(place).similar(**arguments), body, earlier)

    def search(self, text: str, k: int, offset: int) -> Json:
        found = self._service.recommenders[0].search(text, k + 1, offset)
        return self._answer(0, found[:k], bodies.Body(), experiment=_NO_EXPERIMENT) | {"more": len(found) > k}

    def add_articles(self, body: bodies.ArticlesBody) -> Json:
        rows = [article.model_dump(exclude_unset=True) for article in body.articles]
        for row in rows:
            row |= {name: f"{as_time(row[name], self._zone)}Z" for name in ("published", "expires") if row.get(name)}
            if not row.get("published"):
                row.pop("published", None)
        return {"count": self._service.add_articles(rows), "unknown": []}

    def entries(self, body: bodies.EventsBody) -> list[Entry]:
        return [self._entry(event) for event in body.events]

    def write(self, requests: Sequence[list[Entry]]) -> list[Json]:
        """Commits the events of many requests at once."""
        self._service.write([entry for entries in requests for entry in entries])
        return [self._receipt(entries) for entries in requests]

    def reader(self, name: str) -> Json:
        service = self._service
        history, place = service.memory.histories.of(name), service.split.place(name)
        return {
            "user": name,
            "model": service.names[place],
            "in_model": any(name in variant.learned for variant in service.memory.variants),
            "history": [{"id": click["id"], "time": f"{click['time']}Z"} for click in history],
            "events": [
                {"id": entry.key, "time": spelled(entry.time), "model": entry.model, **entry.body}
                for entry in service.store.all(log.c.reader == name)
            ],
        }

    def _arguments(self, body: bodies.Body) -> tuple[int, tuple[int, ...], Json]:
        """The place of the reader's model, what the earlier pages held, and the recommender's arguments."""
        service, arguments = self._service, {name: getattr(body, name) for name in body.model_fields_set}
        user, earlier = _text(arguments.get("user")), tuple[int, ...]()
        place = service.split.place(user)
        if (after := arguments.pop("after", None)) is not None:
            last = Answer.parse(after, "after")
            if len(earlier := (*last.page, *last.earlier)) > MOST_SHOWN:
                raise KerasrecError(f"A list ends after {MOST_SHOWN:,} articles.")
            if not user and last.model in service.names:
                place = service.names.index(last.model)
            shown = service.memory.checksums.all(earlier)
            arguments["block"] = [*arguments.get("block", ()), *shown]
            arguments["pin"] = [pin for pin in arguments.get("pin", ()) if str(pin) not in shown]
        if isinstance(body, bodies.QueryBody):
            given = body.history is not None
            arguments["history"] = self._history(body) if given else service.memory.histories.of(user)
            if body.context:  # in an experiment, a column that one model reads must not fail the others
                theirs = {name for recommender in service.recommenders for name in recommender.context}
                theirs -= set(service.recommenders[place].context)
                arguments["context"] = {name: value for name, value in body.context.items() if name not in theirs}
        return place, earlier, arguments

    def _history(self, body: bodies.QueryBody) -> list[Any]:
        """The given one as JSON can hold it, with its times in UTC."""
        return [
            {"id": str(click.id), "time": click.time and str(as_time(click.time, self._zone))}
            if isinstance(click, bodies.ClickBody)
            else str(click)
            for click in body.history or ()
        ]

    def _answer(
        self,
        place: int,
        results: Sequence[Recommendation],
        body: bodies.Body,
        earlier: tuple[int, ...] = (),
        experiment: str = "",
    ) -> Json:
        service, model = self._service, self._service.names[place]
        page = tuple(checksum(result.id) for result in results) if len(results) <= bodies.LONGEST_PAGE else ()
        mentioned = list(map(str, _mentioned(body)))
        return {
            "request": str(Answer(model, experiment or service.split.experiment, page, earlier)),
            "model": model,
            "articles": [{**vars(x), "score": x.score if math.isfinite(x.score) else None} for x in results],
            "unknown": service.recommenders[place].unknown(mentioned) if mentioned else [],
        }

    def _receipt(self, entries: list[Entry]) -> Json:
        named = dict.fromkeys(name for entry in entries for name in entry.body.get("shown") or entry.body["clicked"])
        unknown = [name for name in named if name not in self._service.memory.checksums]
        return {"count": sum(entry.number > 0 for entry in entries), "unknown": unknown}

    def _entry(self, event: bodies.EventBody) -> Entry:
        present, shown = now(), event.shown
        entry = Entry(Kind.EVENT, _text(event.id), time=present, reader=_text(event.user))
        if event.time:  # the signals' clock cannot go back, so one client's wrong date would otherwise freeze it
            entry.time = min(micros(as_time(event.time, self._zone)), present)
        if event.request is not None:
            answer = Answer.parse(event.request, "request")
            if answer.experiment != _NO_EXPERIMENT:
                entry.experiment, entry.model, entry.answer = answer.experiment, answer.model, answer.name
            if not (shown or event.clicked):
                shown = list(self._service.memory.checksums.latest(answer.page))
        checked = Event(shown=[*map(str, shown)], clicked=[*map(str, event.clicked)])
        fields = {"shown": checked.shown, "clicked": checked.clicked, "context": event.context}
        entry.body = {name: value for name, value in (fields | {"article": _text(event.article)}).items() if value}
        if event.history is not None:
            entry.body["history"] = self._history(event)
        return entry


def _mentioned(body: bodies.Body) -> Iterable[str | int]:
    fields = vars(body)
    yield from (getattr(click, "id", click) for click in fields.get("history") or ())
    if fields.get("article") is not None:
        yield fields["article"]
    yield from (*fields.get("block", ()), *fields.get("candidates", ()))


def _text(name: str | int | None) -> str | None:
    return None if name is None else str(name)
