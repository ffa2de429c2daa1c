"""The options that every model has, and how they join those of its own."""

import difflib
import os
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any

import numpy as np

from kerasrec.errors import KerasrecError
from kerasrec.settings import Checked, option


@dataclass(frozen=True)
class Options(Checked):
    """What the features and the training read. A model's own dataclass adds fields, or gives these other defaults."""

    history_length: int = option(50, "How many of the latest clicks form a history.", 1, 1000)
    title_length: int = option(32, "The most tokens read from a title.", 1, 512)
    abstract_length: int = option(128, "The most tokens read from an abstract, or any other text.", 1, 512)
    vocabulary_size: int = option(60_000, "The most words kept, by frequency.", 2)
    word_dim: int = option(300, "The width of a word vector.", 1)
    word_vectors: str | None = option(None, "A GloVe or word2vec text file to start the word vectors from.")
    category_dim: int = option(50, "The width of a category's vector, and of a subcategory's.", 1)
    attention_dim: int = option(200, "The width of attention. In pooling, 0 gives the LSTUR paper's tanh(v.c + b).", 0)
    dropout: float = option(0.2, "The dropout rate.", 0, 0.99)

    projection: int = option(0, "Map news and user vectors to this width. 0 is the papers' architecture.", 0)
    backbone: str | None = option(None, "A keras-nlp text backbone as the news encoder. auto chooses by language.")
    freeze_news: bool = option(False, "Keep the news encoder fixed, and train the rest on its cached vectors.")
    live: bool = option(False, "Join the model's score with live signals, and rank each impression as a list.")
    feedback_delay: float = option(600.0, "Seconds before the signals see an event.", 0)
    context: str = option(
        "auto",
        "Up to three of the events' columns, such as device,region, by which the signals also count clicks. auto goes "
        "by the columns' names, and none reads none.",
    )

    learning_rate: float = option(1e-3, "Adam's learning rate.", 0)
    weight_decay: float = option(0.0, "Decoupled weight decay, as AdamW's.", 0)
    clip_norm: float = option(0.0, "Clip the gradient's global norm to this. 0 does not clip.", 0)
    batch_size: int = option(256, "About how many clicks fill a step, or impressions for a live model.", 1)
    negatives: int = option(4, "Passed-over candidates drawn for each click.", 1)
    clicks_per_history: int = option(8, "The most clicks of a step that share one history.", 1)


def joined(groups: Sequence[type], defaults: Mapping[str, Any]) -> type:
    """One dataclass with the fields of `Options` and of `groups`. The first to have a field describes it."""
    members: dict[str, Any] = {}
    for group in Options, *groups:
        types = typing.get_type_hints(group)
        for member in fields(group):
            default = field(default=defaults.get(member.name, member.default), metadata=member.metadata)
            members.setdefault(member.name, (member.name, types[member.name], default))
    return make_dataclass("Options", list(members.values()), bases=(Checked,), frozen=True, kw_only=True)


def plain(group: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Values for fields of `group`, in the types that a file can hold."""
    names = [member.name for member in fields(group)]
    for unknown in given.keys() - names:
        close = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(unknown, names, n=1))
        raise KerasrecError(f"The model has no option {unknown}.{close}")
    paths = {name: os.fspath(value) for name, value in given.items() if isinstance(value, os.PathLike)}
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()} | paths


class Recorded:
    """Stands in for a model's options and notes what is read, so that one with no effect can be refused."""

    def __init__(self, options: Any) -> None:
        self._options = options
        self.used: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._options, name):
            raise AttributeError(f"The model has no option {name}. Add it to a dataclass, and pass that as `options`.")
        return self.used.setdefault(name, getattr(self._options, name))
