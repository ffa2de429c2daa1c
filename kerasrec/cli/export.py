"""`kerasrec export`."""

from dataclasses import dataclass

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, Code, Format, as_json, require, start_backend
from kerasrec.exporting.bundle import export, hide_gpus, require_extra
from kerasrec.settings import option


@dataclass(frozen=True)
class Options:
    model: str = option("", "A .keras file or a preset.")
    output: str = option("export", "A new or empty folder to write.")
    readers: bool = option(False, "Include the ids of the readers that the model knows, which are personal data.")


OPTIONS = (Options, Code, Format)


def run(flags: Flags) -> str:
    options = flags.read(Options)
    require(options.model, "model")
    require_extra()
    hide_gpus()
    start_backend(Backend(flags.read(Code).code, "tensorflow"))  # both formats are made from its graphs
    manifest = export(kerasrec.load(options.model), options.output, readers=options.readers)
    if flags.read(Format).json:
        return as_json(manifest)
    found = ", ".join(f"{name} {difference:.1e}" for name, difference in manifest["differences"].items())
    lines = [f"Wrote {manifest['model']} to {options.output}", f"Largest difference from the Keras scores: {found}"]
    if "user" in manifest["inputs"]["scorer"] and not options.readers:
        lines.append("It holds no readers' ids, so every reader is a stranger to it. --readers includes them.")
    return "\n".join(lines)
