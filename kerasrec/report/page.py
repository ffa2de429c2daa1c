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
    headings = {metric: wording.heading(metric) for metric in report["metrics"]}
    page = templates.get_template("report.html")
    return page.render(report=report, examples=examples, headings=headings, colours=_colours(report))


def _colours(report: Mapping[str, Any]) -> dict[str, str]:
    """The class of each ranker's name, so that a model has one colour in both tasks."""
    rankers = [*report["rankers"], *(report["next_click"] or {}).get("rankers", ())]
    is_baseline = {row["name"]: row["baseline"] for row in rankers}
    models = [name for name, baseline in is_baseline.items() if not baseline]
    return dict.fromkeys(is_baseline, "baseline") | {name: f"model{place % 4}" for place, name in enumerate(models)}
