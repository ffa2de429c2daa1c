"""`kerasrec zoo`."""

from kerasrec import presets
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Format, as_json
from kerasrec.settings import MODELS

OPTIONS = (Format,)


def run(flags: Flags) -> str:
    if flags.read(Format).json:
        return as_json({"models": MODELS, "presets": presets.index(), "terms": presets.TERMS})
    rows = [
        f"  {name:<24}{preset['bytes'] / 1e6:5.1f} MB   AUC {100 * preset['scores']['auc']:.1f} on MIND-sample dev"
        for name, preset in presets.index().items()
    ]
    return "\n".join([f"Models: {', '.join(MODELS)}", "", "Presets, for English:", *rows, "", presets.TERMS])
