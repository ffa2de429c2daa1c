"""Finished runs side by side: the mean over the seeds of runs that are otherwise the same."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from kerasrec.errors import KerasrecError
from kerasrec.evaluation.metrics import METRICS
from kerasrec.report.comparison import VARIETY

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
    def rankers(self) -> list[dict[str, Any]]:
        """The model's entries in the report, which come first: one for each mode."""
        first = self.report["rankers"][0]
        return [each for each in self.report["rankers"] if each["name"] == first["name"] and not each["baseline"]]

    @property
    def figures(self) -> list[float]:
        return [ranker[metric]["value"] for ranker in self.rankers for metric in METRICS]

    @property
    def flags(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.config.get("given", {}).items()]


def compare_runs(folders: Iterable[Path], against: str = "") -> list[dict[str, Any]]:
    """A row for each baseline and each experiment among the runs in `folders`, at any depth, data set by data set.

    An experiment is named by its model and by those of its flags that not every run was given. `docs/report.md` lists
    a row's keys.

    Args:
        folders: Of runs, or of folders of them.
        against: The name of a row. The others of its data set get a paired test of their AUC against it.
    """
    by_data: dict[str, list[_Run]] = defaultdict(list)
    for folder in folders:
        for run in _read(Path(folder)):
            by_data[run.data].append(run)
    rows, taken = [], Counter[str]()
    for runs in by_data.values():
        name, split = (runs[0].report["dataset"][key] for key in ("name", "split"))
        name, group = _numbered(name, taken), _rows(runs)
        reference = next((row for row in group if row["ranker"] == against), None)
        for row in group:
            test = _paired_test(row, reference) if reference and row is not reference else None
            rows.append({"data": name, "split": split, **row, "test": test})
    if against and against not in (names := dict.fromkeys(row["ranker"] for row in rows)):
        raise KerasrecError(f"--against must name a row: {', '.join(map(repr, names))}.")
    return rows


def _read(folder: Path) -> list[_Run]:
    runs = []
    for path in sorted(folder.rglob("config.json")):
        if not (metrics := path.with_name("metrics.json")).is_file():
            continue
        try:
            run = _Run(*(json.loads(file.read_bytes()) for file in (path, metrics)))
            if run.report:  # empty if nothing was held out
                _ = run.data, run.config["seed"], run.figures
                runs.append(run)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise KerasrecError(f"{path.parent} does not hold a run of `kerasrec train`: {error!r}") from error
    if not runs:
        raise KerasrecError(f"{folder} holds no finished run with a report.")
    return runs


def _rows(runs: Sequence[_Run]) -> list[dict[str, Any]]:
    rows = [_row(each["label"], [each], []) for each in runs[0].report["rankers"] if each["baseline"]]
    common, taken = set.intersection(*(set(run.flags) for run in runs)), Counter[str]()
    experiments = _experiments(runs)
    names = [
        " ".join([run.config["model"], *(flag for flag in run.flags if flag not in common)]) for run, *_ in experiments
    ]
    codes = [run.config.get("code_fingerprint") for run, *_ in experiments]
    for name, code, repeats in zip(names, codes, experiments, strict=True):
        if code and len({other for same, other in zip(names, codes, strict=True) if same == name}) > 1:
            name += f" code={code[:6]}"
        name = _numbered(name, taken)
        for rankers in zip(*(run.rankers for run in repeats), strict=True):
            mode = rankers[0]["mode"]
            rows.append(_row(f"{name} ({mode})" if mode else name, rankers, repeats))
    return rows


def _experiments(runs: Sequence[_Run]) -> list[list[_Run]]:
    """Runs that differ in their seed alone. A run is left out only if another with its seed has the same figures.

    If the figures differ, so did something that `config.json` does not record, and the run gets another row.
    """
    experiments: dict[tuple[str, int], dict[int, _Run]] = defaultdict(dict)
    for run in runs:
        for number in count():
            if experiments[run.experiment, number].setdefault(run.config["seed"], run).figures == run.figures:
                break
    return [[by_seed[seed] for seed in sorted(by_seed)] for by_seed in experiments.values()]


def _numbered(name: str, taken: Counter[str]) -> str:
    taken[name] += 1
    return name + f" #{taken[name]}" * (taken[name] > 1)


def _row(name: str, rankers: Sequence[Mapping[str, Any]], runs: Sequence[_Run]) -> dict[str, Any]:
    def mean(values: list[Any]) -> float | None:
        return None if None in values else fmean(values)

    def over_seeds(values: list[Any]) -> dict[str, float | None]:
        return {"value": mean(values), "deviation": None if None in values or len(values) < 2 else stdev(values)}

    aucs = [ranker["auc"]["value"] for ranker in rankers]
    return {
        "ranker": name,
        "seeds": [run.config["seed"] for run in runs],
        "kept_epoch_0": [run.config["seed"] for run in runs if run.config.get("best_epoch") == 0],
        "aucs": aucs,
        "spread": max(aucs) - min(aucs),
        **{
            metric: over_seeds([ranker[metric]["value"] for ranker in rankers])
            | {end: mean([ranker[metric][end] for ranker in rankers]) for end in ("low", "high")}
            for metric in METRICS
        },
        **{measure: over_seeds([ranker.get(measure) for ranker in rankers]) for measure in VARIETY},
    }


def _paired_test(row: Mapping[str, Any], reference: Mapping[str, Any]) -> dict[str, Any]:
    """A two-sided t-test on the differences in AUC, over the seeds that both have. A baseline serves every seed."""
    from scipy.stats import ttest_1samp

    def by_seed(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[int, float]:
        if not one["seeds"]:
            return dict.fromkeys(other["seeds"], one["aucs"][0])
        return dict(zip(one["seeds"], one["aucs"], strict=True))

    mine, theirs = by_seed(row, reference), by_seed(reference, row)
    gaps = [mine[seed] - theirs[seed] for seed in mine if seed in theirs]
    return {
        "against": reference["ranker"],
        "pairs": len(gaps),
        "difference": fmean(gaps) if gaps else row["auc"]["value"] - reference["auc"]["value"],
        "p": float(ttest_1samp(gaps, 0).pvalue) if len(gaps) > 1 and stdev(gaps) > 1e-12 else None,
    }
