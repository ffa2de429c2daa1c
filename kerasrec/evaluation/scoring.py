"""A model's scores for a log, with each article and each history encoded once."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import keras
import numpy as np
from tqdm.auto import tqdm

from kerasrec import backend
from kerasrec.batching.groups import EMPTY, Groups, history_order, only_histories, single_articles, whole_lists
from kerasrec.batching.lexicon import Catalogue
from kerasrec.batching.packer import Pack, Packer
from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged, slices
from kerasrec.errors import KerasrecError
from kerasrec.evaluation import projection
from kerasrec.models.ranker import Ranker

MODES = {True: "replayed clicks", False: "no clicks"}
"""What a report calls a score, by whether the signals saw the clicks of the log that was ranked."""

_TOKENS_PER_PACK = 80_000
_CANDIDATES_PER_PACK = 4000
_HISTORIES_PER_PACK = 640
_CANDIDATES_PER_PART = 2_000_000
_ROWS_PER_HISTORY = 64

_Rows = tuple[Groups, np.ndarray, np.ndarray]
"""Groups, some of their row numbers, and the scores of those rows."""

_frozen_vectors: WeakKeyDictionary[Catalogue, Any] = WeakKeyDictionary()


class Diverged(KerasrecError):
    """A model's weights no longer give finite scores."""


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
            packer = Packer.measured(catalogue, encoder.input, groups, int(per_pack) + 1, finish=True)
            for pack, output in run(encoder, packer, groups):
                vectors[pack.articles] = output[: len(pack.articles)]
                bar.update(len(pack.articles))
    return vectors


def encoded(model: Ranker, articles: Articles, rows: np.ndarray, progress: bool = False) -> Catalogue:
    """The articles in the model's ids, with the news vectors of `rows`. A frozen encoder's vectors are kept."""
    catalogue = model.lexicon.catalogue(articles)
    if not model.settings.freeze_news:
        return replace(catalogue, vectors=encode(model.news_encoder, catalogue, rows, progress))
    # Frozen or not, a warm start or `load_weights` may have changed the encoder since.
    version = [zlib.crc32(weight.tobytes()) for weight in model.news_encoder.get_weights()]
    kept_version, done, vectors = _frozen_vectors.get(catalogue, (None, rows[:0], 0))
    if kept_version != version:
        done, vectors = rows[:0], 0
    vectors = vectors + encode(model.news_encoder, catalogue, np.setdiff1d(rows, done), progress)
    _frozen_vectors[catalogue] = version, np.union1d(done, rows), vectors
    return replace(catalogue, vectors=vectors)


def score(model: Ranker, impressions: Impressions, *, replay_clicks: bool = True, progress: bool = False) -> np.ndarray:
    """A score per candidate, in the order of `impressions.candidates.flat()`. An unknown article scores `-inf`.

    A model with signals replays the log in time order, with its clicks if it has labels and `replay_clicks` is set.
    The model itself does not change.
    """
    lengths = impressions.candidates.lengths
    scores = np.full(lengths.sum(), -np.inf, np.float32)
    if not len(scores):
        return scores
    as_read = impressions.latest_clicks(model.settings.history_length)
    catalogue = encoded(model, impressions.articles, as_read.mentioned_articles(), progress)
    slots = 16 if lengths.mean() > 24 else 8
    parts = _groups(model, impressions, slots, replay_clicks and impressions.clicked is not None)
    if model.listwise or model.per_candidate:
        results = _by_scorer(model, catalogue, parts)
    else:
        results = _by_user_vectors(model, catalogue, parts, as_read.histories)
    with progress_bar(len(scores), "Scoring", "candidates", progress) as bar:
        for groups, rows, output in results:
            known = groups.columns["candidates"][rows] != EMPTY
            values = output[known]
            if not np.isfinite(values).all():
                raise Diverged("The model's scores are not finite. Its training has diverged, or a layer divides by 0.")
            scores[groups.columns["places"][rows][known]] = values
            bar.update(len(values))
    return scores


def _by_scorer(model: Ranker, catalogue: Catalogue, parts: Iterator[Groups]) -> Iterator[_Rows]:
    packer = None
    for groups in parts:
        if not (packer and packer.holds(groups)):
            per_pack = _CANDIDATES_PER_PACK // groups.columns["candidates"].shape[1]
            packer = Packer.measured(catalogue, model.scorer.input, groups, per_pack, finish=True)
        for pack, output in run(model.scorer, packer, groups):
            yield groups, pack.rows, output[: len(pack.rows)]


def _by_user_vectors(
    model: Ranker, catalogue: Catalogue, parts: Iterator[Groups], histories: Ragged
) -> Iterator[_Rows]:
    """Where a history has one vector, packs hold no candidates, and NumPy takes the dot products."""
    assert catalogue.vectors is not None
    encoder, inputs = projection.split(model.user_encoder, catalogue.vectors, histories)
    table, packer = replace(catalogue, vectors=inputs), None
    for groups in parts:
        readers = only_histories(groups.histories, groups.users)
        if not (packer and packer.holds(readers)):
            packer = Packer.measured(table, encoder.input, readers, _HISTORIES_PER_PACK, finish=True)
        for pack, users in run(encoder, packer, readers):
            rows = groups.rows.take(pack.rows)
            candidates, owners = groups.columns["candidates"][rows.flat()], rows.owners()
            blocks = slices(len(owners), 16)  # each stays in the cache
            products = [catalogue.vectors[candidates[block]] @ users[owners[block], :, None] for block in blocks]
            yield groups, rows.flat(), np.concatenate(products)[..., 0]


def _groups(model: Ranker, impressions: Impressions, slots: int, clicks: bool) -> Iterator[Groups]:
    """The log in parts of bounded size. Equal histories lie in one part, unless signals call for time order."""
    users, as_read = model.lexicon.users(impressions), impressions.latest_clicks(model.settings.history_length)
    _, shared = history_order(as_read, users)
    if state := model.signals:
        state, order = state.before(impressions, clicks), np.argsort(impressions.times, kind="stable")
    else:  # the packs take their shape from the first part, so it must be like the others
        order = np.argsort(np.random.default_rng(0).permutation(shared.max() + 1)[shared], kind="stable")
    for part in np.array_split(
        order, min(-(-impressions.candidates.lengths.sum() // _CANDIDATES_PER_PART), len(order))
    ):
        part = part[np.argsort(shared[part], kind="stable")]
        groups = whole_lists(as_read, users, part, shared, slots, _ROWS_PER_HISTORY)
        if state:
            filled = groups.columns["places"] != EMPTY
            signals = groups.columns["signals"] = np.zeros((*filled.shape, len(state.NAMES)), np.float32)
            signals[filled] = state.replay(impressions.take(part), clicks)
        yield groups
