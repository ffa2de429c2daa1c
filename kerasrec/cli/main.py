"""Finds the command, parses its flags, and turns faults into one message."""

import contextlib
import importlib
import io
import logging
import sys
from collections.abc import Sequence

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.errors import KerasrecError

COMMANDS = {
    "train": "Train a model, save it, and report on it.",
    "evaluate": "Compare models with each other and with baselines.",
    "compare": "Tabulate finished runs, with the mean over their seeds.",
    "predict": "Write a MIND or EB-NeRD leaderboard submission.",
    "recommend": "Recommend articles to one reader.",
    "serve": "Serve recommendations over HTTP.",
    "export": "Write a model as ONNX and as a SavedModel.",
    "forget": "Remove a reader from a model or a server's store.",
    "inspect": "Describe a data set.",
    "zoo": "List the models and the pretrained presets.",
}
"""Each is a module here, with a tuple of dataclasses, `OPTIONS`, and `run(flags)`, which returns what to print.
Its `more_options(arguments)` may add dataclasses that depend on the arguments."""

USAGE = "\n".join(
    ["Usage: kerasrec COMMAND [--flag=value ...]", ""]
    + [f"  {name:<11}{summary}" for name, summary in COMMANDS.items()]
    + ["", "`kerasrec COMMAND --help` lists a command's flags."]
)


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # a title need not fit the locale's encoding
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("--help", "-h", "help", "--version"):
        print(kerasrec.__version__ if name == "--version" else USAGE)
        return 0
    if name not in COMMANDS:
        print(f"There is no command {name!r}.\n\n{USAGE}", file=sys.stderr)
        return 2
    command = importlib.import_module(f"kerasrec.cli.{name}")
    log = logging.getLogger("kerasrec")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stderr)], False
    log.setLevel(logging.INFO)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for the result alone
            flags = Flags([*command.OPTIONS, *getattr(command, "more_options", lambda _: ())(rest)])
            if {"--help", "-h"} & set(rest):
                result = f"kerasrec {name}: {COMMANDS[name]}\n\n{flags.help()}"
            else:
                flags.parse(rest)
                result = command.run(flags)
    except KerasrecError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    if result:
        print(result)
    return 0
