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
from kerasrec.report.wording import LIST_HEADINGS

_INCIDENTAL = {
    *("seed", "seeds", "run_fingerprint", "best_epoch", "given", "versions", "devices", "processes"),
    *("data", "articles", "events", "init", "code"),  # paths, whose contents have fingerprints
    *("output", "overwrite", "restart", "checkpoint_minutes", "tensorboard", "json", "questions"),
    *("distribute", "coordinator", "process_id"),
}
"""The keys of `config.json` in which repetitions of one experiment may differ."""
Entry = Mapping[str, Any]
_TESTS = {"test": "aucs", "hit_rate_test": "hit_rates"}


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
    def questions(self) -> int:
        """How many clicks were replayed. On equal data, equal numbers mean the same clicks."""
        return (self.report.get("next_click") or {}).get("questions", 0)

    @property
    def flags(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.config.get("given", {}).items()]


def compare_runs(folders: Iterable[Path], against: str = "") -> list[dict[str, Any]]:
    """A row for each baseline and each experiment among the runs in `folders`, at any depth, data set by data set.

    An experiment is named by its model and by those of its flags that not every run was given. `docs/report.md` lists
    a row's keys.

    Args:
        folders: Of runs, or of folders of them.
        against: The name of a row. The others of its data set get paired tests of their AUC and hit rate against it.
    """
    by_data: dict[str, list[_Run]] = defaultdict(list)
    for folder in folders:
        for run in _read(Path(folder)):
            by_data[run.data].append(run)
    rows, taken = [], Counter[str]()
    for runs in by_data.values():
        name, split = (runs[0].report["dataset"][key] for key in ("name", "split"))
        name, group = _numbered(name, taken), _rows(runs)
        drawn = any(run.report.get("negatives_drawn") for run in runs)
        reference = next((row for row in group if row["ranker"] == against), None)
        for row in group:
            tests = {key: _paired_test(row, reference, values) for key, values in _TESTS.items()}
            rows.append({"data": name, "split": split, "negatives_drawn": drawn, **row, **tests})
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
    asked = max(runs, key=lambda run: run.questions)  # lists compare only on the same clicks
    listed = asked.report["next_click"]["rankers"] if asked.questions else []
    rows = [_row(each["label"], [each], [], []) for each in runs[0].report["rankers"] if each["baseline"]]
    rows += [_row(each["label"], [], [each], []) for each in listed if each["baseline"]]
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
        alike = all(run.questions == asked.questions > 0 for run in repeats)
        lists = [run.report["next_click"]["rankers"][0] for run in repeats if alike]
        for rankers in zip(*(run.rankers for run in repeats), strict=True):
            mode = rankers[0]["mode"]
            rows.append(_row(f"{name} ({mode})" if mode else name, rankers, lists, repeats))
            lists = []  # the replay has the clicks, like the first mode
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


def _row(name: str, rankers: Sequence[Entry], lists: Sequence[Entry], runs: Sequence[_Run]) -> dict[str, Any]:
    """From each seed's entry for ranking impressions and for the next click. Either list may be empty."""

    def mean(values: list[Any]) -> float | None:
        return None if None in values or not values else fmean(values)

    def over_seeds(values: list[Any]) -> dict[str, float | None]:
        return {"value": mean(values), "deviation": None if None in values or len(values) < 2 else stdev(values)}

    def estimates(entries: Sequence[Entry], metrics: Iterable[str]) -> dict[str, Any]:
        return {
            metric: over_seeds([entry[metric]["value"] for entry in entries])
            | {end: mean([entry[metric][end] for entry in entries]) for end in ("low", "high")}
            for metric in metrics
        }

    aucs = [ranker["auc"]["value"] for ranker in rankers]
    return {
        "ranker": name,
        "seeds": [run.config["seed"] for run in runs],
        "kept_epoch_0": [run.config["seed"] for run in runs if run.config.get("best_epoch") == 0],
        "aucs": aucs,
        "spread": max(aucs) - min(aucs) if aucs else None,
        **estimates(rankers, METRICS),
        **{measure: over_seeds([ranker.get(measure) for ranker in rankers]) for measure in VARIETY},
        "hit_rates": [entry["hit_rate"]["value"] for entry in lists],
        "next_click": estimates(lists, LIST_HEADINGS),
    }


def _paired_test(row: Entry, reference: Entry | None, values: str) -> dict[str, Any] | None:
    """A two-sided t-test on the gaps in `values`, over the seeds that both have. A baseline serves every seed."""
    if reference is None or row is reference or not (row[values] and reference[values]):
        return None
    from scipy.stats import ttest_1samp

    def by_seed(one: Entry, other: Entry) -> dict[int, float]:
        if not one["seeds"]:
            return dict.fromkeys(other["seeds"], one[values][0])
        return dict(zip(one["seeds"], one[values], strict=True))

    mine, theirs = by_seed(row, reference), by_seed(reference, row)
    gaps = [mine[seed] - theirs[seed] for seed in mine if seed in theirs]
    return {
        "against": reference["ranker"],
        "pairs": len(gaps),
        "difference": fmean(gaps) if gaps else fmean(row[values]) - fmean(reference[values]),
        "p": float(ttest_1samp(gaps, 0).pvalue) if len(gaps) > 1 and stdev(gaps) > 1e-12 else None,
    }
