"""`kerasrec compare`."""

from dataclasses import dataclass
from pathlib import Path

from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Format, as_json
from kerasrec.settings import option


@dataclass(frozen=True)
class Options:
    runs: tuple[str, ...] = option((), "A folder of runs, at any depth. Repeat it for several. The default is runs/.")


OPTIONS = (Options, Format)


def run(flags: Flags) -> str:
    from kerasrec.report.runs import compare_runs, format_comparison

    rows = compare_runs(Path(folder).expanduser() for folder in flags.read(Options).runs or ["runs"])
    return (as_json if flags.read(Format).json else format_comparison)(rows)
