"""`kerasrec compare`."""

from dataclasses import dataclass
from pathlib import Path

from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Format, as_json
from kerasrec.settings import option


@dataclass(frozen=True)
class Options:
    runs: tuple[str, ...] = option((), "A folder of runs, at any depth. Repeat it for several. The default is runs/.")
    against: str = option(
        "", "The name of a row. The others get paired t-tests of AUC and hit rate against it, over the seeds."
    )
    format: str = option("markdown", "The table's format: markdown, latex or csv.")


OPTIONS = (Options, Format)


def run(flags: Flags) -> str:
    from kerasrec.report.comparison import format_comparison
    from kerasrec.report.runs import compare_runs

    options = flags.read(Options)
    rows = compare_runs([Path(folder).expanduser() for folder in options.runs or ["runs"]], options.against)
    return as_json(rows) if flags.read(Format).json else format_comparison(rows, options.format)
