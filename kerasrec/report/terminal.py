"""A report as plain text."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

from kerasrec.report.bootstrap import Estimate
from kerasrec.report.wording import bits, extent, heading, interval, points

WIDTH = 100


def format_table(report: Mapping[str, Any]) -> str:
    """The tables of a result of `build_report`, ending with the verdict, which so stays on the screen."""
    rankers, data, k = report["rankers"], report["dataset"], report["k"]
    auc, *others = map(heading, report["metrics"])
    columns = [auc, "95% interval", *others]
    accuracy = [[row["label"], *_metrics(row, report["metrics"])] for row in rankers]
    gaps = [
        [f"{row['ranker']} - {row['against']}", *_metrics(row, report["metrics"], True)]
        for row in report["differences"]
    ]
    variety = [
        [row["label"], points(row["diversity"]), points(row["coverage"]), bits(row["novelty"])] for row in rankers
    ]
    slices = [
        [
            f"{row['group']}: {row['name']}",
            f"{row['impressions']:,}",
            *(points(x["value"]) for x in row["auc"].values()),
        ]
        for row in report["slices"]
    ]
    names = [row["name"] for row in rankers]
    modes = [f"({row['mode']})" if row["mode"] else "" for row in rankers]
    parts = [
        fill(f"{', '.join(filter(None, [data['name'], data['split']]))}: {extent(report)}", WIDTH),
        _table([[f"Top {k}", "diversity %", "coverage %", "novelty, bits"]], variety),
        _table([["AUC by slice", "impressions", *names], ["", "", *modes]], slices),
        _table([["Paired difference", *columns]], gaps),
        _table([["Accuracy x 100", *columns]], accuracy),
        *(fill(f"Note: {note}", WIDTH) for note in report["notes"]),
        fill(report["verdict"], WIDTH),
    ]
    return "\n\n".join(parts)


def _metrics(row: Mapping[str, Estimate], metrics: list[str], signed: bool = False) -> list[str]:
    auc, *others = (points(row[metric]["value"], signed) for metric in metrics)
    return [auc, interval(row["auc"], signed), *others]


def _table(header: list[list[str]], body: list[list[str]]) -> str:
    """Names on the left, numbers flush right, and a rule under the header."""
    widths = [max(map(len, column)) for column in zip(*header, *body, strict=True)]
    lines = (
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]).rstrip()
        for name, *cells in [*header, ["-" * width for width in widths], *body]
    )
    return "\n".join(lines)
