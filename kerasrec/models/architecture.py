"""Joins a news encoder, a user encoder and a scorer into a compiled ranker."""

import inspect
import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import keras

import kerasrec
from kerasrec import presets
from kerasrec.data.log import Impressions
from kerasrec.data.simulation import simulate
from kerasrec.errors import KerasrecError
from kerasrec.features.features import Features
from kerasrec.layers import MaskedUserEmbedding
from kerasrec.models import assembly
from kerasrec.models.growth import new_optimizer
from kerasrec.models.inputs import Article, Declared, Reader, Request
from kerasrec.models.options import Options, Recorded, joined, plain
from kerasrec.models.ranker import Ranker
from kerasrec.text import pretrained

WARM_PROJECTION = 256


@dataclass(frozen=True)
class Architecture:
    """A model as its stages. Call it with a training log and options to build one, or with `weights=` to load one.

    Attributes:
        news_encoder: `(article, options)` to a tensor for each article, or a dict with a `"vector"` among others.
        user_encoder: `(reader, options)` to a tensor for each history, or a dict of them.
        scorer: `(user, candidates, options)` or `(user, candidates, request, options)` to `(batch, candidates)`. The
            default is the dot product. Any stage's dict may hold a `"loss"` for each row, and a scorer's `"scores"`.
            Under a `projection` these start behind a nearly closed gate, but an `"offset"` is added to them in full.
        options: A dataclass with the model's own options, and its defaults for any of `kerasrec.Options`. A stage
            also brings the fields of the dataclass that its last parameter is annotated with.
        defaults: More defaults, by name.
        warm: Defaults for a run with a warm start.
    """

    news_encoder: Callable[..., Any]
    user_encoder: Callable[..., Any]
    scorer: Callable[..., Any] | None = None
    options: type | None = None
    name: str = "ranker"
    defaults: Mapping[str, Any] = field(default_factory=dict)
    warm: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """A user encoder whose outputs need a certain scorer names it in its attribute `scorer`."""
        object.__setattr__(self, "scorer", self.scorer or getattr(self.user_encoder, "scorer", None))

    def __call__(
        self, train: Impressions | None = None, *, weights: Any = None, seed: int | None = None, **options: Any
    ) -> Ranker:
        """A new model with tables for `train`, or else `weights`: a preset's tag such as `mind_sample`, or a file.

        `seed` decides the starting weights, and leaves the process's own random state as it is.
        """
        if weights is not None:
            if train is not None or options:
                raise KerasrecError("Weights come with their tables and options. `kerasrec.grow` adapts them to a log.")
            is_tag = isinstance(weights, str) and weights.isidentifier()
            model = kerasrec.load(presets.verified_path(f"{self.name}.{weights}") if is_tag else weights)
            if model.name != self.name:
                raise KerasrecError(f"{weights} holds a {model.name}, not a {self.name}. `kerasrec.load` opens any.")
            return model
        if not isinstance(train, Impressions):
            raise KerasrecError(
                f"A model is built from a training log, such as `data.train`, not {type(train).__name__}."
            )
        if isinstance(train, _Question):
            raise _Answer(self, options)
        schedule = options.get("learning_rate")
        if schedule := isinstance(schedule, keras.optimizers.schedules.LearningRateSchedule) and schedule:
            del options["learning_rate"]  # it is the optimizer's, and is saved with that
        given = plain(group := self.option_class(options), options)
        if given.get("backbone"):
            given["backbone"] = pretrained.choose(given["backbone"], train.articles.titles[train.mentioned_articles()])
        with _seeded(seed), warnings.catch_warnings():  # `stage` gives the mask back
            warnings.filterwarnings(
                "ignore",
                "Layer .*(Conv1D|RNN|GRU|LSTM|Bidirectional|TimeDistributed).* was passed an input with a mask",
            )
            model = self._build(train, Recorded(group(**given)))
        if schedule:
            model.compile(new_optimizer(model, learning_rate=schedule))
        if unused := sorted(given.keys() - model.recipe.keys()):
            raise KerasrecError(f"{self.name} with these options does not use {', '.join(unused)}.")
        return model

    def option_class(self, given: Mapping[str, Any]) -> type:
        """A dataclass of all the model's options, with the defaults that hold beside those `given`."""
        stages = filter(None, (self.news_encoder, self.user_encoder, self.scorer))
        last = [list(inspect.signature(f, eval_str=True).parameters.values())[-1].annotation for f in stages]
        groups = [group for group in (self.options, *last) if isinstance(group, type) and is_dataclass(group)]
        own = fields(self.options) if self.options else ()
        defaults = {x.name: x.default for x in own if x.default != getattr(Options, x.name, None)} | {**self.defaults}
        chosen = defaults | {**given}
        if chosen.get("live"):  # a list is many candidates, and the head needs many steps
            defaults |= {"batch_size": 64, "clicks_per_history": 1}
        if chosen.get("projection"):  # made for a warm start, which large steps would undo
            defaults.setdefault("learning_rate", 4e-4)
        if chosen.get("backbone"):  # fine-tuning needs far smaller steps, and far more memory for each article
            tuning = {} if given.get("freeze_news", True) else {"learning_rate": 2e-5, "batch_size": 32}
            defaults |= {"freeze_news": True, **tuning}
        return joined(groups, defaults)

    def _build(self, train: Impressions, options: Any) -> Ranker:
        declared = Declared(train, options)
        news_encoder = assembly.news_stage(self.news_encoder, Article(declared, {}), options)
        user_encoder = assembly.user_stage(self.user_encoder, not self.scorer, Reader(declared, {}), options)
        scorer = assembly.scoring_stage(self.scorer, Request(declared, {}), options)
        counts = Counter(x for stage in (news_encoder, user_encoder, scorer) for x in stage.layers if x.weights)
        for layer in (layer for layer, count in counts.items() if count > 1):
            raise KerasrecError(
                f"Two stages use the layer {layer.name}, which could not be loaded again. Use it in one."
            )
        for layer in user_encoder.layers:
            if isinstance(layer, MaskedUserEmbedding) and "user_rank" in options.used:
                options.used["user_rank"] = layer.rank or 0
        limits = {"global_clipnorm": options.clip_norm or None, "weight_decay": options.weight_decay or None}
        optimizer = keras.optimizers.Adam(options.learning_rate, **limits)
        _ = options.freeze_news, options.batch_size, options.clicks_per_history, options.live or options.negatives
        model = Ranker(news_encoder, user_encoder, scorer, options.used, name=self.name)
        model.features, model.signals = Features(declared.features.values()), declared.signals
        model.negatives_drawn = train.negatives_drawn
        model.note_seen(train)
        model.compile(optimizer)
        return model


def ranker(
    train: Impressions,
    news_encoder: Callable[..., Any],
    user_encoder: Callable[..., Any],
    scorer: Callable[..., Any] | None = None,
    *,
    options: type | None = None,
    name: str = "ranker",
    defaults: Mapping[str, Any] | None = None,
    **values: Any,
) -> Ranker:
    """Builds an `Architecture` at once, with `values` for its options. One that the model does not use is an error."""
    return Architecture(news_encoder, user_encoder, scorer, options, name, defaults or {})(train, **values)


class _Question(Impressions):
    """A log that a builder is given only to see which `Architecture` it calls."""


class _Answer(BaseException):
    pass


def architecture_of(builder: Callable[..., Ranker]) -> Architecture | None:
    """The one that a function builds, with the options that it passes as defaults. No layer is made."""
    if isinstance(builder := inspect.unwrap(builder), Architecture):
        return builder
    try:
        builder(_Question(**vars(simulate(50, 10, 30, 3).split("train"))))
    except _Answer as answer:
        found, passed = answer.args
        return replace(found, defaults={**found.defaults, **passed})
    except Exception:  # the function needs something of the real log
        pass
    return None


def warm_options(architecture: Architecture | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a run with a warm start."""
    own = {} if architecture is None else architecture.defaults
    warm = {"projection": WARM_PROJECTION, **(architecture.warm if architecture else {})}
    return {name: value for name, value in warm.items() if name not in own} | {**given}


@contextmanager
def _seeded(seed: int | None) -> Iterator[None]:
    """Keras draws the seed of each initializer and of each dropout from Python's generator."""
    with ExitStack() as stack:
        if seed is not None:
            stack.callback(random.setstate, random.getstate())
            random.seed(int(seed))
        yield
