"""`kerasrec forget`."""

from dataclasses import dataclass

from kerasrec.cli.flags import Flags
from kerasrec.cli.shared import Backend, require, start_backend
from kerasrec.settings import option
from kerasrec.store.address import without_password


@dataclass(frozen=True)
class Options:
    user: str = option("", "The reader's id.")
    model: str = option("", "A .keras file or a run's folder, which is rewritten without the reader.")
    store: str = option("", "A server's store: a file or a postgresql:// URL.")


OPTIONS = (Options, Backend)


def run(flags: Flags) -> str:
    options = flags.read(Options)
    require(options.user, "user")
    require(options.model or options.store, "model or --store")
    start_backend(flags.read(Backend))
    from kerasrec.serving.forgetting import forget

    places = " or ".join(filter(None, (options.model, without_password(options.store))))
    held = forget(options.model or None, options.user, store=options.store or None)
    return f"{options.user} is no longer in {places}." if held else f"{options.user} was not in {places}."
