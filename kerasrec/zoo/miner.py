"""MINER: Li et al., "MINER: Multi-Interest Matching Network for News Recommendation", Findings of ACL 2022.

The paper reads titles with BERT, which `backbone=` gives. The default is NRMS's small title encoder.
"""

from dataclasses import dataclass
from typing import Any

import keras
from keras import ops
from keras.layers import Dense

from kerasrec import Architecture, KerasrecError, Reader, Request, option
from kerasrec.backend import Tensor
from kerasrec.layers import Lookup
from kerasrec.layers.functions import dot, masked_softmax, real_steps, unit
from kerasrec.zoo.nrms import Options as TitleOptions
from kerasrec.zoo.nrms import title_self_attention
from kerasrec.zoo.parts import enlarged

MIXES = ("weighted", "max", "mean")


@dataclass(frozen=True)
class Options(TitleOptions):
    batch_size: int = 128
    interests: int = option(32, "The number of context codes, each of which draws one interest from the history.", 1)
    code_dim: int = option(200, "The width of a context code.", 1)
    interest_mix: str = option("weighted", "How the interests' scores become one: weighted, max or mean.")
    category_bias: bool = option(True, "Attend more to clicks whose category is like the candidate's.")
    disagreement: float = option(0.8, "The weight of the loss that keeps the interests apart.", 0)


@keras.saving.register_keras_serializable("kerasrec")
class InterestMatching(keras.layers.Layer):
    """Each candidate's score, and for each row `disagreement` times the mean cosine between two interests.

    Takes the clicks, their logits for each code, their keys, the candidates, and optionally the categories of both.
    """

    pointwise = True

    def __init__(self, mix: str, disagreement: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mix, self.disagreement = mix, disagreement

    def build(self, shapes: Any) -> None:
        if len(shapes) > 4:
            self.category_weight = self.add_weight((), "ones", name="category_weight")

    def call(self, inputs: list[Tensor], mask: Any = None) -> tuple[Tensor, Tensor]:
        clicks, logits, keys, candidates, *categories = inputs
        matches = ops.einsum("bcd,btd->bct", candidates, clicks)
        bias = ops.zeros_like(matches)
        if categories:
            bias = ops.einsum("btd,bcd->bct", *map(unit, categories)) * self.category_weight
        logits = ops.transpose(logits, (0, 2, 1))[:, None] + bias[:, :, None]  # (batch, candidates, interests, clicks)
        weights = masked_softmax(logits, real_steps(clicks, mask)[:, None, None])
        scores = ops.einsum("bckt,bct->bck", weights, matches)
        if self.mix == "weighted":
            targets = ops.gelu(ops.einsum("bckt,btd->bckd", weights, keys), approximate=False)
            scores = dot(masked_softmax(ops.einsum("bckd,bcd->bck", targets, candidates), True), scores)
        else:
            scores = (ops.max if self.mix == "max" else ops.mean)(scores, axis=-1)
        centre = ops.mean(unit(ops.cast(ops.einsum("bckt,btd->bckd", weights, clicks), "float32")), axis=2)
        real = ops.cast(real_steps(candidates, mask and mask[3]), "float32")
        cosine = ops.sum(dot(centre, centre) * real, axis=1) / ops.maximum(ops.sum(real, axis=1), 1)
        return scores, ops.cast(self.disagreement * cosine, scores.dtype)

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        return None

    def compute_output_shape(self, shapes: Any) -> Any:
        return shapes[3][:2], shapes[3][:1]


def poly_attention(reader: Reader, options: Options) -> dict[str, Tensor]:
    """How well each click fits each context code. The softmax waits for the candidate's category."""
    clicks = enlarged(reader.history, options)
    hidden = Dense(options.code_dim, "tanh", use_bias=False, name="code_map")(clicks)
    user = {"clicks": clicks, "logits": Dense(options.interests, use_bias=False, name="codes")(hidden)}
    if options.interest_mix == "weighted":  # the map of an interest is the weighted sum of the maps of its clicks
        user["keys"] = Dense(reader.width, use_bias=False, name="interest_map")(clicks)
    return user


def match_interests(user: Any, candidates: Tensor, request: Request, options: Options) -> dict[str, Tensor]:
    """The candidate's dot product with each interest, mixed into one score."""
    if options.interest_mix not in MIXES:
        raise KerasrecError(f"interest_mix must be one of {', '.join(MIXES)}, but is {options.interest_mix!r}.")
    inputs = [user["clicks"], user["logits"], user.get("keys", user["clicks"]), enlarged(candidates, options)]
    if options.category_bias:
        (clicked, rows), (shown, _) = request.clicked.ids("category"), request.shown.ids("category")
        table = Lookup(rows, options.category_dim, name="category_vectors")
        inputs += [table(clicked), table(shown)]
    scores, loss = InterestMatching(options.interest_mix, options.disagreement, name="matching")(inputs)
    return {"scores": scores, "loss": loss}


miner = Architecture(title_self_attention, poly_attention, match_interests, Options, "miner")
