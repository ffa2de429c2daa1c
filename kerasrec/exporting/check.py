"""Compares exported graphs with `kerasrec.score`, on a log that is made up from the model's own words and ids."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kerasrec.data.attributes import Attributes
from kerasrec.data.log import FIELDS, Articles, Impressions
from kerasrec.data.ragged import Ragged
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.scoring import score
from kerasrec.exporting import graphs
from kerasrec.exporting.formats import Runner
from kerasrec.features.encoded import HOUR
from kerasrec.features.kinds import Category, Feature, IdList, Number, Text, Vector
from kerasrec.models.ranker import Ranker
from kerasrec.models.stages import source

TOLERANCE = 1e-4

_ARTICLES = 24
_STRANGER = "qzxjkv"  # as a word, a category or a reader
_WORDS = ["the", "storm", "closes", "schools", "as", "prices", "rise"]  # for a pretrained tokenizer


def differences(model: Ranker, runners: Mapping[str, Runner]) -> dict[str, float]:
    """Each format's largest difference from the Keras scores.

    Raises:
        KerasrecError: if one exceeds `TOLERANCE`.
    """
    log = _made_up_log(model)
    expected = score(model, log)
    found = {name: float(np.abs(exported_scores(model, run, log) - expected).max()) for name, run in runners.items()}
    for name, difference in found.items():
        if not difference <= TOLERANCE:
            raise KerasrecError(
                f"The {name} scores differ from the Keras scores by up to {difference:.1e}, and the limit is "
                f"{TOLERANCE:.0e}. The largest score is {np.abs(expected).max():.3g}. Nothing was written."
            )
    return found


def exported_scores(model: Ranker, run: Runner, log: Impressions) -> np.ndarray:
    """What `score(model, log)` gives, from the exported graphs. The whole log is one batch."""
    signatures = graphs.signatures(model)

    def call(name: str, offered: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return run(name, {key: offered[key].astype(dtype) for key, (dtype, _) in signatures[name].items()})

    catalogue = model.features.catalogue(log.articles)
    articles = catalogue.arrays | {name: _padded(ids, graphs.PADDING) for name, ids in catalogue.sequences.items()}
    encoded = call("news_encoder", articles)
    articles |= {"news": encoded.pop("vectors"), **encoded}
    rows = {"history": _padded(log.histories, 0), "candidates": _padded(log.candidates, 0)}
    real = _padded(log.candidates, -1) >= 0
    uncut = model.features.requests(log, rows["history"].shape[1], "history_ages" in signatures["scorer"])
    inputs = uncut.at(np.arange(len(log)))
    inputs |= {"candidate_count": log.candidates.lengths, "history_length": log.histories.lengths}
    for name in signatures["scorer"].keys() - inputs.keys():
        if found := source(name):
            inputs[name] = articles[found[1]][rows[found[0]]]
    if model.signals:
        inputs["signals"] = np.zeros((*real.shape, len(model.signals.NAMES)))
        inputs["signals"][real] = model.signals.before(log).replay(log, log.clicked is not None)
    return call("scorer", inputs)["scores"][real]


def _padded(lists: Ragged, fill: int) -> np.ndarray:
    return lists.padded(lists.lengths.max(), fill)


def _made_up_log(model: Ranker) -> Impressions:
    """Texts and histories from empty to overlong, and both known and unknown words, categories and readers."""
    rng, most = np.random.default_rng(0), model.options.history_length

    def table(features: list[Feature], count: int) -> dict[str, Any]:
        return {name: _values(feature, name, count, rng) for feature in features for name in feature.columns}

    def lists(*lengths: int) -> Ragged:
        return Ragged.from_rows(np.resize(rng.permutation(_ARTICLES), length) for length in lengths)

    ids, columns = np.arange(_ARTICLES).astype(str).astype(object), table(model.features.of_articles, _ARTICLES)
    empty = np.full(_ARTICLES, "", object)
    blank = Articles(ids, empty, empty, empty, empty, np.full(_ARTICLES, "NaT", "datetime64[us]"))
    own = {field: np.array(columns.pop(name), object) for name, field in FIELDS.items() if name in columns}
    articles = replace(blank, **own, attributes=Attributes.of(columns))
    histories, candidates = lists(0, 0, 1, 7, most, most + 3), lists(3, _ARTICLES, 1, 9, _ARTICLES, 5)
    context = table(model.features.of_requests, count := len(histories))
    user_ids, users = np.unique(np.array(context.pop("user_id", ids[:count]), object), return_inverse=True)
    start = (model.signals and model.signals.until) or np.datetime64("2024-01-01", "us")
    clicked = np.isin(np.arange(len(candidates.values)), candidates.starts)
    log = Impressions(
        articles, ids[:count], start + np.arange(1, count + 1) * HOUR, user_ids, users, histories, candidates, clicked
    )
    return replace(
        log, history_times=start - np.arange(len(histories.values))[::-1] * HOUR, attributes=Attributes.of(context)
    )


def _values(feature: Feature, column: str, count: int, rng: np.random.Generator) -> Any:
    def lists(choices: list[Any], most: int) -> list[list[str]]:
        pool = np.array([*filter(None, choices), _STRANGER], object)
        return [rng.choice(pool, length).tolist() for length in np.linspace(0, most + 2, count).astype(int)]

    match feature:
        case Text():
            return [" ".join(words) for words in lists(feature.words or _WORDS, feature.lengths[column])]
        case IdList():
            return lists(feature.known, feature.length)
        case Category():
            known = rng.permutation(np.array([*filter(None, feature.known)], object))[:5]
            return np.resize(np.array([_STRANGER, *known], object), count)
        case Number():
            return rng.normal(feature.mean or 0, feature.deviation, count)
    assert isinstance(feature, Vector)
    return rng.normal(0, feature.width**-0.5, (count, feature.width))
