"""`kerasrec train`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from kerasrec import backend
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, Code, Format, Source, as_json, numbers, open_data, start_backend
from kerasrec.distribution import Cluster
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import option
from kerasrec.training.job import Job
from kerasrec.training.options import Output, Run


@dataclass(frozen=True)
class Options:
    seeds: str = option("", "Train once for each of these seeds, such as 0,1,2, in the folders seed-N of --output.")


OPTIONS = (Source, Output, Run, Options, Backend, Cluster, Format, ReadOptions)


def more_options(arguments: Sequence[str]) -> list[type]:
    """The model's own. They stand in its file, so even `--help` must start the backend."""
    flags = Flags([Run, Backend])
    flags.parse(arguments, known_only=True)
    code = start_backend(flags.read(Backend))
    from kerasrec.cli.model_options import option_class

    return [option_class(flags.read(Run), code, arguments)]


def run(flags: Flags) -> str:
    flags.read(flags.groups[-1])
    groups = Output, Run, Code, Cluster, flags.groups[-1], ReadOptions
    options = {name: value for group in groups for name, value in flags.given(group).items()}
    data = partial(open_data, flags) if flags.given(Source) or flags.given(ReadOptions) else None
    seeds, json = numbers(flags.read(Options).seeds, "seeds") or None, flags.read(Format).json
    job = Job.checked(options.pop("model", None), data, seeds, options)
    backend.import_quietly("kerasrec.batching.dataset")
    record = {**asdict(flags.read(Source)), "seeds": seeds, "json": json}
    with backend.redirected(1, 2):  # Gloo announces its connections on standard output
        runs = replace(job, default_folder=Path("runs"), record=record).run()
    if not runs[0].report:
        return as_json({}) if json and runs[0].config["processes"] == 1 else ""

    from kerasrec.report import format_table
    from kerasrec.report.comparison import format_comparison
    from kerasrec.report.runs import compare_runs

    if seeds:
        return (as_json if json else format_comparison)(compare_runs(run.folder for run in runs if run.folder))
    return (as_json if json else format_table)(runs[0].report)
