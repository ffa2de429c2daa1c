"""The settings of a training run. The command's flags are made from these."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from kerasrec.errors import KerasrecError
from kerasrec.settings import MODELS, QUESTIONS, QUESTIONS_HELP, Checked, option


@dataclass(frozen=True)
class Run(Checked):
    """How `kerasrec train` trains a model."""

    model: str = option("lstur_con", f"One of {', '.join(MODELS)}, or a builder in --code.")
    init: str = option(
        "", "A preset or a model file to go on training. Its tables grow to hold new words, categories and readers."
    )
    text_model: str = option(
        "auto",
        "The sentence encoder to start from: a keras-nlp preset, a Hugging Face model or a folder. auto chooses by the "
        "titles' language, and none is the papers' own recipe.",
    )
    epochs: int = option(10, "The most passes over the training clicks.", 0)
    patience: int | None = option(
        None,
        "Stop after this many epochs without a better validation AUC. The default is 3, or 1 when fine-tuning "
        "warm-started text encoders, which overfit quickly, and for a log of clicks alone.",
        1,
    )
    validation_share: float = option(
        0.1, "The latest share of the training log, for early stopping. 0 is none.", 0, 0.9
    )
    seed: int = option(0, "Seeds the weights, the order of the data and the negatives.", 0, 2**31 - 1)
    precision: str = option("float32", "float32 or mixed_bfloat16.")
    packs: int | None = option(None, "Packs in a step, over all devices. The default is one for each device.", 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.precision not in ("float32", "mixed_bfloat16"):
            raise KerasrecError(f"precision must be float32 or mixed_bfloat16, but is {self.precision!r}.")


@dataclass(frozen=True)
class Output(Checked):
    """What a run writes, and where."""

    output: str = option("", "The run's folder. The default is a new one under runs/, or this run's unfinished one.")
    overwrite: bool = option(False, "Replace a finished run in --output.")
    restart: bool = option(False, "Discard the checkpoint of an unfinished run, which would otherwise be continued.")
    checkpoint_minutes: float = option(5.0, "Save a checkpoint this often, as well as after each epoch.", 0, 1e6)
    tensorboard: bool = option(False, "Write TensorBoard logs into the run's folder.")
    questions: int = option(QUESTIONS, QUESTIONS_HELP, 0)


def starts_cold(run: Run, options: Mapping[str, Any], simulated: bool) -> bool:
    """Whether a run has no warm start. No text model knows the words of a simulated newsroom."""
    invented = simulated and not options.get("backbone")
    return bool(run.init) or run.text_model == "none" or (run.text_model == "auto" and invented)
