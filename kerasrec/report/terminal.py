"""A report as plain text."""

from collections.abc import Mapping
from textwrap import fill
from typing import Any

from kerasrec.report.bootstrap import Estimate
from kerasrec.report.wording import FAVOURS, LIST_HEADINGS, asked, bits, extent, heading, hours, interval, points

WIDTH = 100


def format_table(report: Mapping[str, Any]) -> str:
    """The tables of a result of `build_report`, ending with the verdict, which so stays on the screen."""
    data, task = report["dataset"], report.get("next_click")  # a report of 0.2.0 has none
    title = ", ".join(filter(None, [data["name"], data["split"]]))
    ranking = [fill(f"{title}: {extent(report)}", WIDTH), *_ranking(report)]
    lists = [fill(f"{title}, the next click: {asked(task)}", WIDTH), *_lists(task)] if task else []
    parts = [*lists, ranking[0], ranking[-1]] if task and report["negatives_drawn"] else [*ranking, *lists]
    notes = [fill(f"Note: {note}", WIDTH) for note in [*report["notes"], *[FAVOURS] * bool(task)]]
    return "\n\n".join([*parts, *notes, *(fill(line, WIDTH) for line in report["verdict"].splitlines())])


def _lists(task: Mapping[str, Any]) -> list[str]:
    def figures(row: Mapping[str, Estimate], signed: bool = False) -> list[str]:
        return [x for name in LIST_HEADINGS for x in (points(row[name]["value"], signed), interval(row[name], signed))]

    rankers, parts = task["rankers"], task["slices"]
    columns = [x for name in LIST_HEADINGS.values() for x in (name, "95% interval")]
    shown = [
        [
            x["label"],
            points(x["coverage"]),
            hours(x["median_age_hours"]),
            points(x["under_an_hour"]),
            points(x["overlap"]),
        ]
        for x in rankers
    ]
    labels = [row["label"] for row in rankers]
    slices = [[label, *(points(part["rankers"][label]["hit_rate"]["value"]) for part in parts)] for label in labels]
    sizes = ["clicks", *(f"{part['questions']:,}" for part in parts)]
    gaps = [[f"{row['ranker']} - {row['against']}", *figures(row, True)] for row in task["differences"]]
    return [
        _table([["What is listed", "coverage %", "median age, h", "under 1 h, %", "in most read, %"]], shown),
        _table([["Hit rate by slice", *(part["name"] for part in parts)], sizes], slices),
        _table([["Paired difference", *columns]], gaps),
        _table([["Next click x 100", *columns]], [[row["label"], *figures(row)] for row in rankers]),
    ]


def _ranking(report: Mapping[str, Any]) -> list[str]:
    rankers, k = report["rankers"], report["k"]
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
    title = "Drawn negatives, x 100" if report.get("negatives_drawn") else "Accuracy x 100"
    return [
        _table([[f"Top {k}", "diversity %", "coverage %", "novelty, bits"]], variety),
        _table([["AUC by slice", "impressions", *names], ["", "", *modes]], slices),
        _table([["Paired difference", *columns]], gaps),
        _table([[title, *columns]], accuracy),
    ]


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
