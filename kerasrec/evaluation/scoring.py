"""A model's scores, with each article and each history encoded once."""

import zlib
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kerasrec.batching.groups import EMPTY, Groups, at, group, in_rows, only_histories
from kerasrec.batching.packer import Packer
from kerasrec.data.log import Articles, Impressions
from kerasrec.data.ragged import Ragged, slices
from kerasrec.errors import KerasrecError
from kerasrec.features.encoded import Catalogue, Requests
from kerasrec.layers import MaskedGRU, WithMask
from kerasrec.models.encoding import encode, progress_bar, run
from kerasrec.models.ranker import Ranker

MODES = {True: "replayed clicks", False: "no clicks"}
"""What a report calls a score, by whether the signals saw the clicks of the log that was ranked."""

_CANDIDATES_PER_PACK = 4000
_HISTORIES_PER_PACK = 640
_VALUES_PER_PACK = 2**25  # of the histories that the scorer is given
_CANDIDATES_PER_PART = 2_000_000
_ROWS_PER_HISTORY = 64

_frozen: WeakKeyDictionary[Catalogue, Any] = WeakKeyDictionary()


class Diverged(KerasrecError):
    """A model's weights no longer give finite scores."""


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise Diverged("The model's scores are not finite. Its training has diverged, or a layer divides by 0.")
    return values


class Scorer:
    """Runs a model's stages on packs whose shapes suit the data. A server fixes them in `slots` and `packer`."""

    def __init__(self, model: Ranker) -> None:
        self.model, self.stages = model, model.stages
        self._packers: dict[Any, Packer] = {}

    def encode(self, articles: Articles, rows: np.ndarray, progress: bool = False) -> Catalogue:
        """The articles' features, with the news encoder's outputs for `rows`. A frozen encoder's are kept."""
        catalogue = self.model.features.catalogue(articles)
        if not self.model.options.freeze_news:
            return catalogue.with_arrays(encode(self.stages.news, catalogue, rows, progress))
        # Frozen or not, a warm start or `load_weights` may have changed the encoder since.
        version = [zlib.crc32(weight.tobytes()) for weight in self.model.news_encoder.get_weights()]
        kept_version, done, kept = _frozen.get(catalogue, (None, rows[:0], {}))
        if kept_version != version:
            done, kept = rows[:0], {}
        outputs = encode(self.stages.news, catalogue, np.setdiff1d(rows, done), progress)
        for name, output in kept.items():
            outputs[name][done] = output[done]
        _frozen[catalogue] = version, np.union1d(done, rows), outputs
        return catalogue.with_arrays(outputs)

    def with_projections(self, catalogue: Catalogue, rows: np.ndarray) -> Catalogue:
        """Adds the input product of any GRU that reads the history, which then costs one product per article."""
        graph, tables = self.stages.user.graph, {}
        masked = [node for node in graph.downstream(["history"])[:1] if isinstance(node.operation, WithMask)]
        for node in graph.nodes if masked else ():
            if isinstance(node.operation, MaskedGRU) and id(masked[0].outputs[0]) in node.inputs:
                kernel, _, (bias, _) = node.operation.get_weights()
                table = tables[f"{node.operation.name}.projected"] = np.zeros((catalogue.size, len(bias)), np.float32)
                for part in slices(len(rows), 4096):
                    table[rows[part]] = catalogue.vectors[rows[part]] @ kernel + bias
        return catalogue.with_arrays(tables)

    def user_vectors(self, catalogue: Catalogue, requests: Requests, impressions: np.ndarray) -> np.ndarray:
        """The user vector of some impressions."""
        groups, vectors = (
            only_histories(requests, impressions),
            np.zeros((len(impressions), catalogue.vectors.shape[1]), np.float32),
        )
        packer = self.packer(self._read(catalogue, self.stages.user), groups, scoring=False)
        for pack, output in run(self.stages.user_vectors, packer, groups):
            vectors[pack.rows] = output[: len(pack.rows)]
        return finite(vectors)

    def scores(self, catalogue: Catalogue, log: Impressions, signals: np.ndarray | None = None) -> np.ndarray:
        """A score per candidate of the log. An unknown article scores `-inf`."""
        requests, candidates = self.model.requests(log), log.candidates.flat()
        shared, lists = requests.numbered(), Ragged.from_lengths(candidates, log.candidates.lengths)
        order, scores = np.argsort(shared, kind="stable"), np.full(len(candidates), -np.inf, np.float32)
        widths = self.slots(lists.lengths)[order]
        for slots in np.unique(widths[lists.lengths[order] > 0]).tolist():
            chosen = order[widths == slots]
            places, owners = in_rows(lists.take(chosen), slots)

            def extras(rows: np.ndarray, places: np.ndarray = places) -> dict[str, np.ndarray]:
                return {} if signals is None else {"signals": at(signals, places[rows], 0)}

            cap = len(places) if self.stages.is_dot else self.rows_per_history(slots)
            groups = group(requests, chosen[owners], shared, cap, at(candidates, places, EMPTY), extras)
            for rows, output in (self._products if self.stages.is_dot else self._scored)(catalogue, groups):
                known = groups.candidates[rows] != EMPTY
                scores[places[rows][known]] = finite(output[: len(known)][known])
        return scores

    def slots(self, lengths: np.ndarray) -> np.ndarray:
        """The width of the rows that each list is cut into. A listwise model needs a whole list in one row."""
        if self.stages.listwise:
            return 4 ** np.ceil(np.log2(np.maximum(lengths, 16)) / 2).astype(int)
        return np.full(len(lengths), 16 if lengths.mean() > 24 else 8)

    def rows_per_history(self, slots: int) -> int:
        return max(min(_ROWS_PER_HISTORY, self._rows(slots) // 4), 1)

    def packer(self, catalogue: Catalogue, groups: Groups, scoring: bool) -> Packer:
        key = scoring and groups.candidates.shape[1]
        if key in self._packers and (packer := self._packers[key].over(catalogue)).holds(groups):
            return packer
        rows = self._rows(key) if scoring else self._fewer(_HISTORIES_PER_PACK)
        self._packers[key] = Packer.measured(catalogue, groups, rows, finish=True)
        return self._packers[key]

    def _rows(self, slots: int) -> int:
        return self._fewer(max(_CANDIDATES_PER_PACK // slots, 1))

    def _fewer(self, rows: int) -> int:
        """Fewer rows where each takes much memory, as with word states for each article."""
        values = sum(np.prod(x.shape[1:]) for name, x in self.stages.inputs.items() if name.startswith("history"))
        return int(np.clip(_VALUES_PER_PACK // max(values, 1), 1, rows))

    def _read(self, catalogue: Catalogue, *stages: Any) -> Catalogue:
        projections = [name for name in catalogue.arrays if name.endswith(".projected")]
        return catalogue.only({"news", *projections, *self.stages.of_articles(*stages)})

    def _scored(self, catalogue: Catalogue, groups: Groups) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        packer = self.packer(self._read(catalogue, self.stages.user, self.stages.scorer), groups, scoring=True)
        return ((pack.rows, output) for pack, output in run(self.stages.scores, packer, groups))

    def _products(self, catalogue: Catalogue, groups: Groups) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Where a score is a dot product, packs hold no candidates, and NumPy takes the products."""
        users, owners = self.user_vectors(catalogue, groups.requests, groups.impressions), groups.rows.owners()
        blocks = slices(len(owners), 16)  # each stays in the cache
        products = [catalogue.vectors[groups.candidates[block]] @ users[owners[block], :, None] for block in blocks]
        yield np.arange(len(owners)), np.concatenate(products)[..., 0]


def score(model: Ranker, impressions: Impressions, *, replay_clicks: bool = True, progress: bool = False) -> np.ndarray:
    """A score per candidate, in the order of `impressions.candidates.flat()`. An unknown article scores `-inf`.

    A model with signals replays the log in time order, with its clicks if it has labels and `replay_clicks` is set.
    The model itself does not change.
    """
    places = Ragged.from_lengths(np.empty(0), impressions.candidates.lengths)
    scores = np.empty(places.lengths.sum(), np.float32)
    if not len(scores):
        return scores
    scorer, as_read = Scorer(model), impressions.latest_clicks(model.options.history_length)
    clicks = replay_clicks and impressions.clicked is not None
    if state := model.signals and model.signals.before(impressions, clicks):
        order = np.argsort(impressions.times, kind="stable")
    else:  # equal histories lie in one part. The packs take their shape from the first, so it must be like the others.
        shared = model.requests(impressions).numbered()
        order = np.argsort(np.random.default_rng(0).permutation(shared.max() + 1)[shared], kind="stable")
    catalogue = scorer.encode(impressions.articles, as_read.mentioned_articles(), progress)
    catalogue = scorer.with_projections(catalogue, np.flatnonzero(as_read.histories.holds(catalogue.size)))
    with progress_bar(len(scores), "Scoring", "candidates", progress) as bar:
        for rows in np.array_split(order, min(-(-len(scores) // _CANDIDATES_PER_PART), len(order))):
            part = impressions.take(rows)
            found = scorer.scores(catalogue, part, state.replay(part, clicks) if state else None)
            scores[places.take(rows).positions()] = found
            bar.update(len(found))
    return scores
