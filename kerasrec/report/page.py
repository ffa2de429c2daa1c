"""Writes a report as `metrics.json` and as one web page that needs no script and no network."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kerasrec import __version__
from kerasrec.files import atomic_write
from kerasrec.report import wording
from kerasrec.report.axes import Axis
from kerasrec.report.bootstrap import direction
from kerasrec.report.examples import Example


def write_report(report: Mapping[str, Any], folder: str | os.PathLike[str], examples: Sequence[Example] = ()) -> Path:
    """Writes `metrics.json` and `report.html` into `folder`, and returns the path of the page.

    Args:
        report: A result of `build_report`. Further keys go into `metrics.json` as they are.
        folder: Made if it is missing.
        examples: A result of `example_rankings`, for the page only.
    """
    page = Path(folder, "report.html")
    texts = {
        page.with_name("metrics.json"): json.dumps(report, indent=2, allow_nan=False) + "\n",
        page: _render(report, examples),
    }
    for path, text in texts.items():
        with atomic_write(path) as temporary:
            # A data set is named after its folder, whose name need not be valid Unicode.
            temporary.write_text(text, encoding="utf-8", errors="replace")
    return page


def _render(report: Mapping[str, Any], examples: Sequence[Example]) -> str:
    templates = Environment(
        loader=PackageLoader("kerasrec.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(Axis=Axis, direction=direction, words=wording, version=__version__)
    return templates.get_template("report.html").render(report=report, examples=examples)
