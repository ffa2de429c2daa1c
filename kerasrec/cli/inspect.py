"""`kerasrec inspect`."""

from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Format, Source, as_json, open_data
from kerasrec.reading.options import ReadOptions

OPTIONS = (Source, Format, ReadOptions)


def run(flags: Flags) -> str:
    from kerasrec.reading.inspection import format_inspection, inspect

    return (as_json if flags.read(Format).json else format_inspection)(inspect(open_data(flags)))
