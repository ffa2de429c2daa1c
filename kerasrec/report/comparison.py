"""The rows of `compare_runs` as a table in Markdown, LaTeX or CSV. Names are users' text, and stay text in each."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

from kerasrec.errors import KerasrecError
from kerasrec.evaluation.metrics import METRICS
from kerasrec.report.wording import ABSENT, LIST_HEADINGS, heading

FORMATS = ("markdown", "latex", "csv")
VARIETY = ("diversity", "coverage", "novelty")
_TEXT_COLUMNS = 2
_PARTS = ("", "value"), ("_deviation", "deviation")
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {"[": "{[}", "*": "{*}", "-": "-{}", "±": r"$\pm$", "–": "--"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}

Row = Mapping[str, Any]


def format_comparison(rows: Sequence[Row], format: str = "markdown") -> str:
    if format not in FORMATS:
        raise KerasrecError(f"--format must be one of {', '.join(FORMATS)}, not {format!r}.")
    if format == "csv":
        return _csv(rows)
    cells = [_cells(row) for row in rows]
    names = [name for name in cells[0] if any(each[name] for each in cells)]
    table = [names, *([_one_line(each[name]) for name in names] for each in cells)]
    return (_latex if format == "latex" else _markdown)(table)


def _cells(row: Row) -> dict[str, str]:
    """A row leaves the cells of a task empty if it has no part in it. A log of clicks alone leads with the lists."""

    def figure(measured: Row, factor: int = 100) -> str:
        value, deviation = measured["value"], measured["deviation"]
        spread = "" if deviation is None else f" ± {factor * deviation:.2f}"
        return ABSENT if value is None else f"{factor * value:.2f}{spread}"

    def tested(test: Row | None, difference: str, p: str) -> dict[str, str]:
        return {
            difference: f"{100 * test['difference']:+z.2f}" if test else "",
            p: "" if not test else ABSENT if test["p"] is None else f"{test['p']:.2g}",
        }

    auc = row["auc"]
    ranking = {
        "AUC": figure(auc),
        "95% interval": ABSENT if auc["low"] is None else f"{100 * auc['low']:.1f}–{100 * auc['high']:.1f}",
        **tested(row["test"], "AUC difference", "p"),
        **{heading(name): figure(row[name]) for name in METRICS[1:]},
        **{name.capitalize(): figure(row[name], 1 if name == "novelty" else 100) for name in VARIETY},
    }
    lists = {title: figure(row["next_click"][name]) for name, title in LIST_HEADINGS.items()}
    lists |= tested(row["hit_rate_test"], "Hit rate difference", "Hit rate p")
    ranking = ranking if row["aucs"] else dict.fromkeys(ranking, "")
    lists = lists if row["hit_rates"] else dict.fromkeys(lists, "")
    head = {"Data": _data(row), "Ranker": row["ranker"] + _kept(row), "Seeds": str(len(row["seeds"]) or "")}
    return head | (lists | ranking if row["negatives_drawn"] else ranking | lists)


def _data(row: Row) -> str:
    return ", ".join(filter(None, [row["data"], row["split"], "drawn negatives" * row["negatives_drawn"]]))


def _kept(row: Row) -> str:
    seeds = ", ".join(map(str, row["kept_epoch_0"]))
    return seeds and f" (kept epoch 0: seed{'s' * (len(row['kept_epoch_0']) > 1)} {seeds})"


def _one_line(text: str) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())


def _markdown(table: list[list[str]]) -> str:
    """It also lines up in a terminal. An underscore within a word needs no escape."""
    markup = r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
    table = [[re.sub(markup, r"\\\g<0>", cell) for cell in line] for line in table]
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    rule = ["-" * (width - 1) + "-:"[place >= _TEXT_COLUMNS] for place, width in enumerate(widths)]
    lines = (
        [
            cell.ljust(widths[place]) if place < _TEXT_COLUMNS else cell.rjust(widths[place])
            for place, cell in enumerate(line)
        ]
        for line in [table[0], rule, *table[1:]]
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _latex(table: list[list[str]]) -> str:
    head, *body = (" & ".join(cell.translate(str.maketrans(_LATEX)) for cell in line) + r" \\" for line in table)
    columns = "l" * _TEXT_COLUMNS + "r" * (len(table[0]) - _TEXT_COLUMNS)
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    )


def _csv(rows: Sequence[Row]) -> str:
    """A number in each cell, unrounded. An apostrophe keeps a spreadsheet from running a name as a formula."""
    records = [
        {
            **{name: re.sub(r"^(?=[=+@-])", "'", _one_line(row[name] or "")) for name in ("data", "split", "ranker")},
            **{name: " ".join(map(str, row[name])) for name in ("seeds", "kept_epoch_0")},
            **{name + suffix: row[name][part] for name in (*METRICS, *VARIETY) for suffix, part in _PARTS},
            **{f"auc_{part}": row["auc"][part] for part in ("low", "high")},
            **{f"auc_{part}": (row["test"] or {}).get(part) for part in ("difference", "p")},
            **{
                f"next_click_{name}{suffix}": row["next_click"][name][part]
                for name in LIST_HEADINGS
                for suffix, part in _PARTS
            },
            **{f"hit_rate_{part}": (row["hit_rate_test"] or {}).get(part) for part in ("difference", "p")},
            "negatives_drawn": row["negatives_drawn"],
        }
        for row in rows
    ]
    writer = csv.DictWriter(text := io.StringIO(), list(records[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().removesuffix("\n")
