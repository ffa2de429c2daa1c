"""Runs compiled stages over packs, and a news encoder over a catalogue."""

from collections.abc import Iterator

import keras
import numpy as np
from tqdm.auto import tqdm

from kerasrec import backend
from kerasrec.batching.groups import Groups, single_articles
from kerasrec.batching.packer import Pack, Packer
from kerasrec.features.encoded import Catalogue
from kerasrec.layers.sentence_encoder import SentenceEncoder
from kerasrec.models.stage import Stage

_TOKENS_PER_PACK = 80_000


def progress_bar(total: int, label: str, unit: str, show: bool) -> tqdm:
    """A bar on standard error, for a terminal only, that appears once the work has taken a second."""
    return tqdm(total=total, desc=label, unit=f" {unit}", leave=False, delay=1, disable=None if show else True)


def run(model: keras.Model, packer: Packer, groups: Groups) -> Iterator[tuple[Pack, backend.Tensor]]:
    """Each pack of `groups` with the model's output for it."""
    for pack in packer.packs(groups, np.random.default_rng(0).permutation(len(groups))):
        yield pack, backend.predict(model, pack.arrays)


def encode(
    stage: Stage, catalogue: Catalogue, rows: np.ndarray, progress: bool = False, packer: Packer | None = None
) -> dict[str, np.ndarray]:
    """A news encoder's outputs for the catalogue's `rows`, and zeros for the others."""
    outputs = {
        name: np.zeros((catalogue.size, *x.shape[1:]), stored(x)) for name, x in stage.outputs.items() if name != "loss"
    }
    catalogue = catalogue.only(stage.inputs)
    tokens = sum((lists.lengths[rows] for lists in catalogue.sequences.values()), np.zeros(len(rows), int))
    # A transformer pads each text to the longest beside it, so it is given texts of about one length at a time.
    padded = not packer and any(isinstance(layer, SentenceEncoder) for layer in stage.model.layers)
    kinds = -(-tokens // 4) if padded else 0 * tokens
    with progress_bar(len(rows), "Encoding", "articles", progress) as bar:
        for kind in np.unique(kinds):
            groups = single_articles(rows[kinds == kind])
            count = int(_TOKENS_PER_PACK / (16 if padded else 1) / max(tokens[kinds == kind].mean(), 4)) + 1
            for pack, found in run(stage.encoder, packer or Packer.measured(catalogue, groups, count, True), groups):
                for name, output in outputs.items():
                    output[pack.articles] = found[name][: len(pack.articles)]
                bar.update(len(pack.articles))
    return outputs


def stored(tensor: backend.Tensor) -> str:
    """The type in which a stage's output is handed to the next."""
    return "float32" if "float" in tensor.dtype else tensor.dtype
