"""`kerasrec evaluate`."""

from dataclasses import dataclass

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, Format, Source, as_json, numbers, open_data, require, start_backend
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import QUESTIONS, QUESTIONS_HELP, Checked, option


@dataclass(frozen=True)
class Options(Checked):
    model: tuple[str, ...] = option((), "A .keras file or a preset. Repeat the flag to compare models.")
    split: str = option("dev", "The split to score.")
    output: str = option("", "A folder for metrics.json and report.html.")
    questions: int = option(QUESTIONS, QUESTIONS_HELP, 0)
    cutoffs: str = option("5,10", "The cutoffs of nDCG.")
    metric: tuple[str, ...] = option(
        (), "A function in --code, from an impression's labels and scores to a number. Repeat it for several."
    )


OPTIONS = (Options, Source, Format, Backend, ReadOptions)


def run(flags: Flags) -> str:
    options = flags.read(Options)
    require(options.model, "model")
    data = open_data(flags)
    impressions = data.split(options.split)
    if impressions.clicked is None:
        raise KerasrecError(f"{data.name} has no labels, so it cannot be evaluated. `kerasrec predict` ranks it.")
    code = start_backend(flags.read(Backend))
    from kerasrec.evaluation.metrics import Measures
    from kerasrec.report import format_table
    from kerasrec.training.reporting import Trial

    if missing := [name for name in options.metric if not callable(getattr(code, name, None))]:
        raise KerasrecError(f"--metric must name a function in --code, but is {missing[0]!r}.")
    measures = Measures(numbers(options.cutoffs, "cutoffs"), {name: getattr(code, name) for name in options.metric})
    earlier = None if data.train is impressions else data.train
    models = {name: kerasrec.load(name) for name in options.model}
    trial = Trial(impressions, earlier, options.questions)
    entries = [entry for name in options.model for entry in trial.scored(name, models[name])]
    trial.replay([(name, models[name]) for name in options.model])
    trial.note_overlaps({name: model.seen_until for name, model in models.items()})
    report = trial.report(entries, data.name, None if data.single else options.split, options.output, measures)
    return (as_json if flags.read(Format).json else format_table)(report)
