#!/usr/bin/env python3
"""Runs ruff, mypy, and the tests on all three backends."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]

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


def tests(backend: str) -> tuple[str, list[str]]:
    others = [f"--ignore={path}" for name, paths in ONCE.items() if name != backend for path in paths]
    return backend, ["pytest", "-q", "-p", "no:cacheprovider", *others]


def run(job: tuple[str, list[str]]) -> int:
    backend, command = job
    environment = {**os.environ, "KERAS_BACKEND": backend}
    done = subprocess.run([sys.executable, "-m", *command], cwd=ROOT, env=environment, capture_output=True, text=True)
    print(f"== {command[0]} {backend}\n{done.stdout}{done.stderr}", flush=True)
    return done.returncode


if __name__ == "__main__":
    jobs = [*map(tests, ONCE), ("", ["ruff", "check"]), ("", ["ruff", "format", "--check"]), ("", ["mypy"])]
    with ThreadPoolExecutor(3) as pool:
        sys.exit(any(list(pool.map(run, jobs))))
