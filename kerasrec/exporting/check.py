"""Compares exported graphs with `kerasrec.score`, on a log that is made up from the model's own words and ids."""

from collections.abc import Mapping

import numpy as np

from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged, ranges
from kerasrec.errors import KerasrecError
from kerasrec.evaluation.scoring import score
from kerasrec.exporting import graphs
from kerasrec.exporting.formats import Runner
from kerasrec.models.ranker import Ranker

TOLERANCE = 1e-4

_ARTICLES = 24
_STRANGER = "qzxjkv"  # as a word, a category or a reader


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

    def call(name: str, offered: dict[str, np.ndarray]) -> np.ndarray:
        return run(
            name, {key: offered[key].astype(dtype) for key, (dtype, _) in graphs.signatures(model)[name].items()}
        )

    catalogue = model.lexicon.catalogue(log.articles)
    texts = {name: _padded(text, graphs.PADDING) for name, text in catalogue.texts.items()}
    vectors = call("news_encoder", texts | catalogue.labels)
    history, candidates = _padded(log.histories, 0), _padded(log.candidates, 0)
    real = _padded(log.candidates, -1) >= 0
    inputs = {
        "candidates": vectors[candidates],
        "candidate_count": log.candidates.lengths,
        "history": vectors[history],
        "history_length": log.histories.lengths,
        "history_category": model.lexicon.rows("category", log.articles.categories)[history],
        "user": model.lexicon.users(log),
    }
    if model.signals:
        inputs["signals"] = np.zeros((*real.shape, len(model.signals.NAMES)))
        inputs["signals"][real] = model.signals.before(log).replay(log, log.clicked is not None)
    return call("scorer", inputs)[real]


def _padded(lists: Ragged, fill: int) -> np.ndarray:
    grid = np.full((len(lists), lists.lengths.max()), fill)
    grid[lists.owners(), ranges(0 * lists.lengths, lists.lengths)] = lists.flat()
    return grid


def _made_up_log(model: Ranker) -> Impressions:
    """Texts and histories from empty to overlong, and both known and unknown words, categories and readers."""
    rng, lexicon = np.random.default_rng(0), model.lexicon
    words = getattr(lexicon.tokenizer, "words", ["the", "storm", "closes", "schools", "as", "prices", "rise"])

    def texts(name: str) -> np.ndarray:
        lengths = np.linspace(0, lexicon.lengths.get(name, 0) + 2, _ARTICLES).astype(int)
        choices = np.array([*words, _STRANGER], object)
        return np.array([" ".join(rng.choice(choices, length)) for length in lengths], object)

    def names(table: str, count: int) -> np.ndarray:
        known = rng.permutation(np.array(lexicon.tables.get(table, []), object))[:5]
        return np.resize(np.array([_STRANGER, *known], object), count)

    def lists(*lengths: int) -> Ragged:
        return Ragged.from_rows(np.resize(rng.permutation(_ARTICLES), length) for length in lengths)

    ids = np.arange(_ARTICLES).astype(str).astype(object)
    labels = names("category", _ARTICLES), names("subcategory", _ARTICLES)
    articles = Articles(ids, texts("title"), texts("abstract"), *labels, np.full(_ARTICLES, "NaT", "datetime64[us]"))
    most = model.settings.history_length
    histories, candidates = lists(0, 0, 1, 7, most, most + 3), lists(3, _ARTICLES, 1, 9, _ARTICLES, 5)
    user_ids, users = np.unique(names("user", len(histories)), return_inverse=True)
    start = (model.signals and model.signals.until) or np.datetime64("2024-01-01", "us")
    times = start + np.arange(1, len(users) + 1) * np.timedelta64(1, "h")
    clicked = np.isin(np.arange(len(candidates.values)), candidates.starts)
    return Impressions(articles, ids[: len(users)], times, user_ids, users, histories, candidates, clicked)
