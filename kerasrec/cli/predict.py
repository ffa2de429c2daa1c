"""`kerasrec predict`."""

import logging
from dataclasses import dataclass

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, Source, open_data, require, start_backend
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import option


@dataclass(frozen=True)
class Options:
    model: str = option("", "A .keras file or a preset.")
    split: str = option("test", "The split to rank.")
    output: str = option("prediction.zip", "The zip to write.")
    replay_clicks: bool = option(
        False, "Let a model's signals see the split's earlier clicks. No leaderboard allows it."
    )


OPTIONS = (Options, Source, Backend, ReadOptions)


def run(flags: Flags) -> None:
    options = flags.read(Options)
    require(options.model, "model")
    if not options.output.lower().endswith(".zip"):
        raise KerasrecError(f"--output must name a .zip file, not {options.output}.")
    impressions = open_data(flags).split(options.split)
    start_backend(flags.read(Backend))
    from kerasrec.evaluation.scoring import MODES

    model = kerasrec.load(options.model)
    lines = kerasrec.predict(model, impressions, options.output, progress=True, replay_clicks=options.replay_clicks)
    mode = f" ({MODES[options.replay_clicks]})" if model.signals else ""
    logging.getLogger("kerasrec").info(f"Wrote the ranks of {lines:,} impressions to {options.output}{mode}")
