"""Times the readers on simulated files, beside the iterator of `recommenders` if its Python is given.

    python tools/benchmark_reading.py --folder=simulated --peer=PEER_VENV/bin/python
    python tools/benchmark_reading.py --g1=G1_FOLDER

The files are written on the first run and kept. Each measurement has a process of its own, so that its peak memory is
its own, and excludes the time that imports take. With `--g1`, the whole `kerasrec inspect` command, imports included,
is timed on a quarter, a half and all of that log's hourly files, beside pyarrow's parsing of the same files.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import app, flags

from kerasrec.data.simulation import simulate
from kerasrec.data.writing import write_events, write_mind

FOLDER = flags.DEFINE_string("folder", None, "Where the simulated files are kept.")
G1 = flags.DEFINE_string("g1", None, "A folder with articles.csv and clicks/, as Globo.com's log has.")
flags.mark_flags_as_mutual_exclusive([FOLDER, G1], required=True)
PEER = flags.DEFINE_string("peer", None, "A Python that has recommenders 1.2.1.")
SIZES = flags.DEFINE_list("sizes", ["large"], "MIND files to time: large, tenth, or both.")
EVENT_ROWS = flags.DEFINE_list("event_rows", ["1000000", "10000000"], "About how many rows each events table has.")

SHARES = {"large": 1.0, "tenth": 0.1}
MEASURE = """
import json, resource, sys, time
folder = sys.argv[1]
{setup}
wall, cpu = time.perf_counter(), time.process_time()
{work}
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, peak / 1e9]))
"""
OURS = MEASURE.format(
    setup="import pandas\nfrom kerasrec.reading.loading import load_dataset", work="load_dataset(folder).train"
)
INSPECT = MEASURE.format(
    setup="", work='from kerasrec.cli.main import main\nassert not main(["inspect", "--data", folder])'
)
PARSE = MEASURE.format(
    setup="import glob, pyarrow.csv", work='tables = list(map(pyarrow.csv.read_csv, glob.glob(folder + "/clicks/*")))'
)
THEIRS = MEASURE.format(
    setup="""
from recommenders.models.newsrec.io.mind_iterator import MINDIterator
iterator = MINDIterator.__new__(MINDIterator)  # its constructor only unpickles the two dictionaries
vars(iterator).update(col_spliter="\\t", title_size=30, his_size=50, word_dict={}, uid2index={})
""",
    work='iterator.init_news(folder + "/news.tsv")\niterator.init_behaviors(folder + "/behaviors.tsv")',
)


def write_splits(folder: Path, share: float) -> None:
    """A share of MIND-large's impressions, readers and articles."""
    data = simulate(round(2_200_000 * share), round(700_000 * share), round(100_000 * share), candidates=37)
    for split in data.split_names:
        write_mind(data.split(split), folder / split)


def write_rows(folder: Path, rows: float) -> None:
    log = simulate(int(rows // 12), int(rows // 100), max(int(rows // 200), 24), candidates=12).split("train")
    write_events(log, folder)


def prepared(folder: Path, write: Callable[[Path, float], None], size: float) -> Path:
    """Writes in another process, because a child inherits its parent's peak memory."""
    if not folder.exists():
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write, (folder, size))
    return folder


def measure(label: str, python: str, script: str, folder: Path) -> np.ndarray:
    """Prints a row, and returns its wall and CPU seconds."""
    output = subprocess.run([python, "-c", script, folder], stdout=subprocess.PIPE, check=True).stdout
    wall, cpu, peak = json.loads(output.splitlines()[-1])
    print(f"{label:<36}{wall:8.1f} s wall{cpu:8.1f} s CPU{peak:7.2f} GB peak", flush=True)
    return np.array([wall, cpu])


def inspect_g1(root: Path) -> None:
    """Each run has an empty cache."""
    hours = sorted((root / "clicks").glob("*.csv"))
    for share in (0.25, 0.5, 1.0):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["KERASREC_CACHE"], folder = f"{scratch}/cache", Path(scratch, "g1")
            (folder / "clicks").mkdir(parents=True)
            files = hours[: round(share * len(hours))]
            for file in (*root.glob("articles*.csv"), *files):
                (folder / file.relative_to(root)).symlink_to(file.resolve())
            label = f"G1, {sum(file.stat().st_size for file in files) / 1e6:.0f} MB"
            parse, _ = measure(f"{label}: pyarrow", sys.executable, PARSE, folder)
            ours, _ = measure(f"{label}: inspect", sys.executable, INSPECT, folder)
    print(f"inspect took {ours:.1f} s. Twice pyarrow's time plus 5 s is {2 * parse + 5:.1f} s.")


def main(_: list[str]) -> None:
    if not FOLDER.value:
        inspect_g1(Path(str(G1.value)))
        return
    root = Path(FOLDER.value)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["KERASREC_CACHE"] = cache
        for size in SIZES.value:
            folder = prepared(root / size, write_splits, SHARES[size]) / "train"
            ours = measure(f"MIND shape, {size}: first run", sys.executable, OURS, folder)
            measure(f"MIND shape, {size}: from the cache", sys.executable, OURS, folder)
            if PEER.value:
                wall, cpu = measure(f"MIND shape, {size}: recommenders", PEER.value, THEIRS, folder) / ours
                print(f"The first run is {wall:.1f} times as fast by wall time, and {cpu:.1f} times by CPU time.")
        for rows in map(int, EVENT_ROWS.value):
            measure(f"{rows:,} event rows", sys.executable, OURS, prepared(root / f"events_{rows}", write_rows, rows))


if __name__ == "__main__":
    app.run(main)
