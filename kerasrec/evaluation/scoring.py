"""A model's scores for a log, with each article and each history encoded once."""

from collections.abc import Iterator
from dataclasses import replace

import keras
import numpy as np
from tqdm.auto import tqdm

from kerasrec import backend
from kerasrec.batching.groups import EMPTY, Groups, history_order, single_articles, whole_lists
from kerasrec.batching.lexicon import Catalogue
from kerasrec.batching.logs import latest_clicks, mentioned_articles
from kerasrec.batching.packer import Pack, Packer
from kerasrec.data.tables import Articles, Impressions
from kerasrec.errors import KerasrecError
from kerasrec.models.ranker import Ranker

_TOKENS_PER_PACK = 32_000
_CANDIDATES_PER_PACK = 16_000
_ROWS_PER_HISTORY = 64


def progress_bar(total: int, label: str, unit: str, show: bool) -> tqdm:
    """A bar on standard error, for a terminal only, that appears once the work has taken a second."""
    return tqdm(total=total, desc=label, unit=f" {unit}", leave=False, delay=1, disable=None if show else True)


def run(model: keras.Model, packer: Packer, groups: Groups) -> Iterator[tuple[Pack, np.ndarray]]:
    """Each pack of `groups` with the model's output for it."""
    for pack in packer.packs(groups, np.random.default_rng(0).permutation(len(groups))):
        yield pack, backend.predict(model, {name: pack.arrays[name][None] for name in model.input})[0]


def encode(encoder: keras.Model, catalogue: Catalogue, rows: np.ndarray, progress: bool = False) -> np.ndarray:
    """A vector per article of the catalogue: the news encoder's for `rows`, and zeros for the others."""
    vectors = np.zeros((catalogue.size, encoder.output.shape[-1]), np.float32)
    tokens = sum((text.lengths[rows] for text in catalogue.texts.values()), np.zeros(len(rows), int))
    # A transformer pads each text to the longest beside it, so it is given texts of about one length at a time.
    padded = any(layer.name == "transformer" for layer in encoder.layers)
    kinds = -(-tokens // 4) if padded else 0 * tokens
    with progress_bar(len(rows), "Encoding", "articles", progress) as bar:
        for kind in np.unique(kinds):
            groups = single_articles(rows[kinds == kind])
            per_pack = _TOKENS_PER_PACK / (16 if padded else 1) / max(tokens[kinds == kind].mean(), 1)
            for pack, output in run(encoder, Packer(catalogue, encoder.input, groups, int(per_pack) + 1, True), groups):
                vectors[pack.articles] = output[: len(pack.articles)]
                bar.update(len(pack.articles))
    return vectors


def encoded(model: Ranker, articles: Articles, rows: np.ndarray, progress: bool = False) -> Catalogue:
    """The articles in the model's ids, with the news vectors of `rows`."""
    catalogue = model.lexicon.catalogue(articles)
    return replace(catalogue, vectors=encode(model.news_encoder, catalogue, rows, progress))


def score(model: Ranker, impressions: Impressions, progress: bool = False) -> np.ndarray:
    """A score per candidate, in the order of `impressions.candidates.flat()`. An unknown article scores `-inf`."""
    impressions = latest_clicks(impressions, model.settings.history_length)
    lengths = impressions.candidates.lengths
    scores = np.full(lengths.sum(), -np.inf, np.float32)
    if not len(scores):
        return scores
    catalogue = encoded(model, impressions.articles, mentioned_articles(impressions), progress)
    users = model.lexicon.users(impressions)
    order, shared = history_order(impressions, users)
    slots = 16 if lengths.mean() > 24 else 8
    per_pack = _CANDIDATES_PER_PACK // slots // (4 if len(model.user_encoder.output.shape) == 4 else 1)
    with progress_bar(len(scores), "Scoring", "candidates", progress) as bar:
        for part in np.array_split(order, -(-len(order) // 100_000)):
            groups = whole_lists(impressions, users, part, shared, slots, _ROWS_PER_HISTORY)
            packer = Packer(catalogue, model.scorer.input, groups, per_pack, True)
            for pack, output in run(model.scorer, packer, groups):
                known = groups.columns["candidates"][pack.rows] != EMPTY
                values = output[: len(pack.rows)][known]
                if not np.isfinite(values).all():
                    raise KerasrecError("The model gives scores that are not finite. Its training has diverged.")
                scores[groups.columns["places"][pack.rows][known]] = values
                bar.update(len(values))
    return scores
