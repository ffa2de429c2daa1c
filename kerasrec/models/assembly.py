"""Calls the functions of a model's three stages, and makes a functional model of each."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import layers, ops

from kerasrec.backend import Tensor
from kerasrec.errors import KerasrecError
from kerasrec.layers import DotProduct, GetMask, MaskedMean, UnitLength, WithMask
from kerasrec.layers.sentence_encoder import SentenceEncoder
from kerasrec.models.encoding import stored
from kerasrec.models.graph import stage
from kerasrec.models.inputs import Article, Reader, Request
from kerasrec.models.live import live
from kerasrec.text import pretrained

Function = Callable[..., Any]

SCORE_SCALE = 16.0
"""Projected news vectors have unit length. This factor on the user's side gives the scores a logit's range."""
NEARLY_ZERO = 1e-3
"""How much of a model's own score counts at the start. At zero, a table of zeros would never get a gradient."""


def news_stage(encoder: Function, article: Article, options: Any) -> keras.Model:
    parts = _parts((transformer if options.backbone else encoder)(article, options), "news encoder")
    if "vector" not in parts:  # similar articles, the diversity of a list and the warm start all need one
        first = next(iter(parts.values()))
        parts["vector"] = MaskedMean(name="news_mean")(first) if len(first.shape) == 3 else first
    if options.projection:
        projected = layers.Dense(options.projection, name="news_projection")(parts["vector"])
        parts["vector"] = UnitLength(name="unit_length")(projected)
    article.declared.news = _outputs(parts, "news", "news")
    return _stage(article, article.declared.news, "news", "news_encoder")


def user_stage(encoder: Function, dot: bool, reader: Reader, options: Any) -> keras.Model:
    """With a projection, the model starts as the mean of the history, and learns what to add to that."""
    parts = _parts(encoder(reader, options), "user encoder")
    if dot and "vector" not in parts:
        raise KerasrecError("The dot product needs one (batch, width) user vector. Give a scorer of your own.")
    terms = []
    if options.projection and "history" in reader.tensors:
        mean = MaskedMean(name="history_mean")(_vector(reader.history))
        terms.append(layers.Dense(reader.width, None, not dot, "identity", name="mean_projection")(mean))
    if options.projection and dot:
        start = keras.initializers.RandomNormal(stddev=NEARLY_ZERO) if terms else "identity"
        terms.append(layers.Dense(reader.width, kernel_initializer=start, name="user_projection")(parts["vector"]))
    if terms:
        total = layers.Add()(terms) if len(terms) > 1 else terms[0]
        parts["vector" if dot else "start"] = layers.Rescaling(SCORE_SCALE, name="score_scale")(total)
    if dot and (width := parts["vector"].shape[-1]) != reader.width:
        raise KerasrecError(f"The user vector's width is {width}, but the news vector's is {reader.width}.")
    reader.declared.user = _outputs(parts, "user", "user_vector")
    return _stage(reader, reader.declared.user, "user_vector", "user_encoder")


def scoring_stage(scorer: Function | None, request: Request, options: Any) -> keras.Model:
    given = {name: request.input(name, *x.shape[1:], dtype=stored(x)) for name, x in request.declared.user.items()}
    user = {
        name.removeprefix("user_"): WithMask()([x, given[f"{name}_mask"]]) if f"{name}_mask" in given else x
        for name, x in given.items()
        if not (name == "loss" or name.endswith("_mask"))
    }
    candidates, start = request.encoded("candidates", None), user.pop("start", None)
    user = user if len(user) > 1 else next(iter(user.values()))
    if scorer:
        result = scorer(user, candidates, *[request][: len(inspect.signature(scorer).parameters) - 3], options)
    else:
        result = DotProduct(name="dot")([_vector(user), _vector(candidates)])
    outputs = dict(result) if isinstance(result, Mapping) else {"scores": result}
    scores = ops.squeeze(x, -1) if (x := outputs["scores"]).shape[2:] == (1,) else x
    if len(scores.shape) != 2:
        raise KerasrecError(f"A scorer must give (batch, candidates), not {scores.shape}.")
    terms = [scores] if start is None else [DotProduct(name="mean_dot")([start, _vector(candidates)]), _gated(scores)]
    terms += [outputs.pop("offset")] if "offset" in outputs else []
    scores = layers.Add(dtype="float32")(terms) if len(terms) > 1 else scores
    if options.live:
        scores = live(scores, _vector(request.history), _vector(candidates), request)
    return _stage(request, outputs | {"scores": scores}, "scores", "scorer")


def transformer(article: Article, options: Any) -> Tensor:
    """A keras-nlp backbone's pooled states over the title, at unit length."""
    text_model = pretrained.load(options.backbone)
    _, (ids,) = article.tokens(text_model.tokenizer, options, "title")
    encoder = SentenceEncoder(text_model.backbone, text_model.pooling, text_model.head, name="transformer")
    return encoder(ids, article.input("title_mask", ids.shape[1], dtype="bool"))


def _gated(scores: Tensor) -> Tensor:
    gate = layers.Dense(1, None, False, keras.initializers.Constant(NEARLY_ZERO), name="score_gate")
    return ops.squeeze(layers.Rescaling(SCORE_SCALE, dtype="float32")(gate(ops.expand_dims(scores, -1))), -1)


def _stage(inputs: Article | Reader, outputs: dict[str, Tensor], main: str, name: str) -> keras.Model:
    return stage(inputs.tensors, outputs[main] if list(outputs) == [main] else outputs, name)


def _parts(result: Any, role: str) -> dict[str, Tensor]:
    if isinstance(result, keras.KerasTensor):
        return {"vector" if len(result.shape) == 2 else "states": result}
    if not isinstance(result, Mapping) or not all(isinstance(x, keras.KerasTensor) for x in result.values()):
        raise KerasrecError(f"A {role} must return a Keras tensor or a dict of them, not {type(result).__name__}.")
    return dict(result)


def _outputs(parts: dict[str, Tensor], prefix: str, main: str) -> dict[str, Tensor]:
    """The parts under names that no feature has, each sequence with its mask beside it."""
    outputs = {{"vector": main, "loss": "loss"}.get(key, f"{prefix}_{key}"): x for key, x in parts.items()}
    return outputs | {f"{name}_mask": GetMask()(x) for name, x in outputs.items() if len(x.shape) > 2}


def _vector(encoded: Any) -> Tensor:
    return encoded["vector"] if isinstance(encoded, dict) else encoded
