"""The flags and steps that several commands have in common."""

import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from kerasrec import backend
from kerasrec.cli.flags import Flags
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import option
from kerasrec.training import own_code

if TYPE_CHECKING:
    from kerasrec.data.dataset import Dataset


@dataclass(frozen=True)
class Source:
    data: str = option("", "A data set's root or one split, as a folder or a zip; a name such as MINDsmall; a store.")
    articles: tuple[str, ...] = option((), "In place of --data, your articles: a file, a folder or a glob. Repeatable.")
    events: tuple[str, ...] = option((), "In place of --data, your events: a file, a folder or a glob. Repeatable.")


@dataclass(frozen=True)
class Code:
    code: str = option("", "A Python file of yours to run first, for a model with your own encoders or layers.")


@dataclass(frozen=True)
class Backend(Code):
    backend: str = option("", "jax, tensorflow or torch. The default is KERAS_BACKEND, or else the fastest installed.")


@dataclass(frozen=True)
class Format:
    json: bool = option(False, "Print one JSON document in place of a table.")


def open_data(flags: Flags, **options: Any) -> Dataset:
    from kerasrec.reading.loading import load_dataset

    source = flags.read(Source)
    if bool(source.data) == bool(source.articles or source.events) or bool(source.articles) != bool(source.events):
        raise KerasrecError("Give either --data, or both --articles and --events.")
    if len(paths := [data for data in flags.typed("data") if Path(data).expanduser().exists()]) > 1:
        raise KerasrecError(
            f"--data takes one data set, not {' and '.join(paths)}. To read several logs as one, repeat --events."
        )
    tables = {"articles": source.articles, "events": source.events} if source.events else {}
    return load_dataset(source.data or None, **tables, **flags.given(ReadOptions) | options)


def start_backend(options: Backend, *modules: str) -> ModuleType | None:
    """Imports Keras on the chosen backend and `modules` quietly, and then any `--code`, which it returns."""
    backend.select(options.backend)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    for module in "keras", *modules:
        backend.import_quietly(module)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # it takes a second model's first calls for retracing
    backend.prepare()
    backend.reuse_compiled_code()
    return own_code.run(options.code) if options.code else None


def require(value: Any, flag: str) -> None:
    if not value:
        raise KerasrecError(f"--{flag} is required.")


def numbers(text: str, flag: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(",")) if text else ()
    except ValueError:
        raise KerasrecError(f"--{flag} takes whole numbers with commas between, not {text!r}.") from None


def as_json(document: Any) -> str:
    return json.dumps(document, indent=2, allow_nan=False)
