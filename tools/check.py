#!/usr/bin/env python3
"""Runs ruff, mypy, and the tests on all three backends."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
MOST_WORKERS = 4  # each holds a few GB

ONCE = {
    "jax": ["tests/signals", "tests/test_layout.py", "tests/test_docs.py"],
    "tensorflow": ["tests/exporting"],
    "torch": [
        "tests/data",
        "tests/reading",
        "tests/evaluation",
        "tests/report",
        "tests/batching",
        "tests/serving/server",
        "tests/journeys",
        "tests/papers",
    ],
}
"""Tests that do not depend on the backend, under the one that runs them."""


def tests(backend: str) -> list[str]:
    """A worker for each core, each with whole files, whose tests share fixtures."""
    others = [f"--ignore={path}" for name, paths in ONCE.items() if name != backend for path in paths]
    workers = [f"--numprocesses={min(os.process_cpu_count() or 1, MOST_WORKERS)}", "--dist=loadfile"]
    return ["pytest", "-q", "-p", "no:cacheprovider", *workers, *others]


def passes(name: str, command: list[str], **variables: str) -> bool:
    print(f"== {name}", flush=True)
    start, environment = time.perf_counter(), {"OMP_NUM_THREADS": "1", **os.environ, **variables}
    status = subprocess.call([sys.executable, "-m", *command], cwd=ROOT, env=environment)
    print(f"== {name} {'FAILED' if status else 'passed'} in {time.perf_counter() - start:.0f} s\n", flush=True)
    return not status


if __name__ == "__main__":
    results = {name: passes(name, name.split()) for name in ("ruff check", "ruff format --check", "mypy")}
    results |= {name: passes(name, tests(name), KERAS_BACKEND=name) for name in ONCE}
    if failed := [name for name, passed in results.items() if not passed]:
        sys.exit(f"Failed: {', '.join(failed)}")
