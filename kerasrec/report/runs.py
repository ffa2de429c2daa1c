"""Finished runs side by side: the mean over the seeds of runs that are otherwise the same."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from kerasrec.errors import KerasrecError
from kerasrec.evaluation.metrics import METRICS
from kerasrec.report.wording import ABSENT, HEADINGS, points

_INCIDENTAL = {
    *("seed", "seeds", "run_fingerprint", "best_epoch", "given", "versions", "devices", "processes"),
    *("data", "articles", "events", "init", "code"),  # paths, whose contents have fingerprints
    *("output", "overwrite", "restart", "checkpoint_minutes", "tensorboard", "json"),
    *("distribute", "coordinator", "process_id"),
}
"""The keys of `config.json` in which repetitions of one experiment may differ."""


@dataclass(frozen=True)
class _Run:
    config: dict[str, Any]
    report: dict[str, Any]

    @property
    def data(self) -> str:
        """Equal for runs that were trained on the same impressions and judged on the same ones."""
        judged = {**self.report["dataset"], "name": None}
        return json.dumps([self.config["data_fingerprint"], judged, self.report["impressions"]])

    @property
    def experiment(self) -> str:
        return json.dumps({name: self.config[name] for name in sorted(self.config.keys() - _INCIDENTAL)})

    @property
    def flags(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.config.get("given", {}).items()]


def compare_runs(folders: Iterable[Path]) -> list[dict[str, Any]]:
    """A row for each baseline and each experiment among the runs in `folders`, at any depth, data set by data set.

    A row has `data`, `split`, `ranker`, `seeds`, the AUC's `spread` over them, and for each metric the mean of the
    runs' estimates. An experiment is named by its model and by those of its flags that not every run was given.
    """
    by_data: dict[str, list[_Run]] = defaultdict(list)
    for folder in folders:
        for run in _read(folder):
            by_data[run.data].append(run)
    rows, taken = [], Counter[str]()
    for runs in by_data.values():
        name, split = (runs[0].report["dataset"][key] for key in ("name", "split"))
        name = _numbered(name, taken)
        rows += [{"data": name, "split": split, **row} for row in _rows(runs)]
    return rows


def format_comparison(rows: Sequence[Mapping[str, Any]]) -> str:
    """The rows as a Markdown table, which also lines up in a terminal."""
    auc, *others = HEADINGS.values()
    table = [["Data", "Ranker", "Seeds", f"{auc} (95% interval)", "Seeds' spread", *others]]
    for row in rows:
        value, low, high = (points(row["auc"][part]) for part in ("value", "low", "high"))
        table.append(
            [
                ", ".join(filter(None, [row["data"], row["split"]])),
                row["ranker"],
                str(len(row["seeds"]) or ""),
                f"{value} ({ABSENT if low == ABSENT else f'{low}–{high}'})",
                points(row["spread"]) if len(row["seeds"]) > 1 else "",
                *(points(row[metric]["value"]) for metric in METRICS[1:]),
            ]
        )
    table = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width if place < 2 else "-" * (width - 1) + ":" for place, width in enumerate(widths)])
    lines = ([*map(str.ljust, line[:2], widths), *map(str.rjust, line[2:], widths[2:])] for line in table)
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _read(folder: Path) -> list[_Run]:
    runs = []
    for path in sorted(folder.rglob("config.json")):
        if not (metrics := path.with_name("metrics.json")).is_file():
            continue
        try:
            run = _Run(*(json.loads(file.read_bytes()) for file in (path, metrics)))
            if run.report:  # empty if nothing was held out
                _ = run.data, run.config["seed"], run.report["rankers"]
                runs.append(run)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise KerasrecError(f"{path.parent} does not hold a run of `kerasrec train`: {error!r}") from error
    if not runs:
        raise KerasrecError(f"{folder} holds no finished run with a report.")
    return runs


def _rows(runs: Sequence[_Run]) -> list[dict[str, Any]]:
    rows = [_row(each["label"], [], [each]) for each in runs[0].report["rankers"] if each["baseline"]]
    experiments: dict[str, dict[int, _Run]] = defaultdict(dict)
    for run in runs:
        experiments[run.experiment][run.config["seed"]] = run
    common, taken = set.intersection(*(set(run.flags) for run in runs)), Counter[str]()
    for by_seed in experiments.values():
        repeats = list(by_seed.values())
        name = " ".join([repeats[0].config["model"], *(flag for flag in repeats[0].flags if flag not in common)])
        name = _numbered(name, taken)
        own = [[each for each in run.report["rankers"] if each["name"] == run.config["model"]] for run in repeats]
        for rankers in zip(*own, strict=True):
            mode = rankers[0]["mode"]
            rows.append(_row(f"{name} ({mode})" if mode else name, sorted(by_seed), rankers))
    return rows


def _numbered(name: str, taken: Counter[str]) -> str:
    taken[name] += 1
    return name + f" #{taken[name]}" * (taken[name] > 1)


def _row(name: str, seeds: list[int], rankers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    def mean(metric: str, part: str) -> float | None:
        values = [ranker[metric][part] for ranker in rankers]
        return None if None in values else fmean(values)

    aucs = [ranker["auc"]["value"] for ranker in rankers]
    means = {metric: {part: mean(metric, part) for part in ("value", "low", "high")} for metric in METRICS}
    return {"ranker": name, "seeds": seeds, "spread": max(aucs) - min(aucs), **means}
