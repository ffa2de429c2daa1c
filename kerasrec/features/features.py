"""All the features of one model."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from kerasrec.data.log import UNKNOWN, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Catalogue, Requests
from kerasrec.features.kinds import KINDS, Feature, Table, Text
from kerasrec.text.tokenizer import load_tokenizer

FILE = "features.json"
USER = "user"
"""The name of the reader's id. That of any other feature of a request starts with `request_`."""


class Features(Mapping[str, Feature]):
    """Features by name."""

    def __init__(self, features: Iterable[Feature] = ()) -> None:
        self._features = {feature.name: feature for feature in features}
        self._catalogues: WeakKeyDictionary[Articles, Catalogue] = WeakKeyDictionary()

    def __getitem__(self, name: str) -> Feature:
        return self._features[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    @property
    def of_articles(self) -> list[Feature]:
        return [feature for feature in self.values() if not of_request(feature)]

    @property
    def of_requests(self) -> list[Feature]:
        return [feature for feature in self.values() if of_request(feature)]

    @property
    def texts(self) -> list[Text]:
        return [feature for feature in self.values() if isinstance(feature, Text)]

    def catalogue(self, articles: Articles) -> Catalogue:
        """The articles' features, kept for as long as `articles` lives."""
        if articles not in self._catalogues:
            encoded = _encode(self.of_articles, articles.column)
            sequences = {name: encoded.pop(name) for name in list(encoded) if isinstance(encoded[name], Ragged)}
            self._catalogues[articles] = Catalogue(len(articles), encoded, sequences)
        return self._catalogues[articles]

    def requests(self, log: Impressions, history_length: int, ages: bool) -> Requests:
        times = (log.times, click_times(log)) if ages else None
        arrays = _encode(self.of_requests, request_table(log))
        return Requests(log.histories.last(history_length), history_length, arrays, times)

    def save(self, folder: Path) -> None:
        """The first tokenizer lies beside `FILE`, and any other in a folder with its number."""
        entries = [
            {"kind": type(feature).__name__}
            | {field.name: getattr(feature, field.name) for field in fields(feature) if field.name != "tokenizer"}
            for feature in self.values()
        ]
        (folder / FILE).write_text(json.dumps(entries), encoding="utf-8")
        for number, text in enumerate(self.texts):
            assert text.tokenizer
            (place := folder / str(number or "")).mkdir(exist_ok=True)
            text.tokenizer.save(place)

    @classmethod
    def load(cls, folder: Path) -> Self:
        entries = json.loads((folder / FILE).read_text(encoding="utf-8"))
        for number, entry in enumerate(entry for entry in entries if entry["kind"] == Text.__name__):
            entry["tokenizer"] = load_tokenizer(folder / str(number or ""))
        return cls(KINDS[entry.pop("kind")](**entry) for entry in entries)


class TrainingLog:
    """What features are fitted on: a log's requests, and the articles that it mentions. Its catalogue may hold more."""

    def __init__(self, log: Impressions, options: Any) -> None:
        self.log, self.options = log, options
        self.articles = log.articles.take(log.latest_clicks(options.history_length).mentioned_articles())

    def fit(self, feature: Any) -> Any:
        with _named(feature):
            return feature.fitted(
                request_table(self.log) if of_request(feature) else self.articles.column, self.options
            )


def of_request(feature: Feature) -> bool:
    return feature.name == USER or feature.name.startswith("request_")


def request_table(log: Impressions) -> Table:
    def column(name: str) -> pa.Array:
        if name != "user_id":
            return log.attributes.require(name, "events")
        present, places = np.unique(log.users, return_inverse=True)  # a part of a log keeps all of its readers' ids
        ids = ["" if user == UNKNOWN else log.user_ids[user] for user in present.tolist()]
        return pa.DictionaryArray.from_arrays(places, pa.array(ids, pa.large_string()))

    return column


def click_times(log: Impressions) -> np.ndarray:
    if log.history_times is None:
        raise KerasrecError(
            "The model reads the ages of clicks, but the log does not say when its histories' were made."
        )
    return log.history_times


def _encode(features: Iterable[Feature], table: Table) -> dict[str, Any]:
    encoded: dict[str, Any] = {}
    for feature in features:
        with _named(feature):
            encoded |= feature.encode(table)
    return encoded


@contextmanager
def _named(feature: Feature) -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        kind = type(feature).__name__
        raise KerasrecError(f"The column {feature.column!r} cannot be read as the feature {kind}: {error}") from None
