"""`kerasrec zoo`."""

from kerasrec import presets
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Format, as_json
from kerasrec.settings import MODELS, PAPERS

OPTIONS = (Format,)


def run(flags: Flags) -> str:
    if flags.read(Format).json:
        return as_json({"models": MODELS, "presets": presets.index(), "terms": presets.TERMS})
    rows = [("Model", "Paper", "Idea", "Pretrained weights")]
    rows += [(name, paper or "-", idea, _weights(name)) for name, (paper, idea) in PAPERS.items()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*table, "", "The presets are for English. Their AUC is on the MIND sample's dev.", presets.TERMS])


def _weights(model: str) -> str:
    own = {name: preset for name, preset in presets.index().items() if name.partition(".")[0] == model}
    described = (f"{name} ({x['bytes'] / 1e6:.0f} MB, AUC {100 * x['scores']['auc']:.1f})" for name, x in own.items())
    return ", ".join(described) or "none"
