"""Two replicas against one device on the same packs."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kerasrec import backend
from kerasrec.distribution.replicas import Replicas
from tests.processes import jobs


@pytest.fixture(scope="module")
def expected():
    return jobs.fit(Replicas())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.npz"


def assert_matches(path, expected):
    with np.load(path) as found:
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=1e-4, err_msg=name)


@pytest.mark.skipif(backend.current() == "torch", reason="torch has a process for each device")
def test_two_devices(start, path, expected):
    start(jobs.fit_on_two_devices, path).finish(0)
    assert_matches(path, expected)


@pytest.mark.skipif(backend.current() != "jax", reason="JAX's own engine")
def test_two_jax_processes(start, free_port, path, expected):
    cluster = {"coordinator": f"127.0.0.1:{free_port()}", "processes": 2}
    for job in [start(jobs.fit_together, path, **cluster, process_id=number) for number in (0, 1)]:
        job.finish(0)
    assert_matches(path, expected)


@pytest.mark.skipif(backend.current() != "torch", reason="torch's own engine")
def test_two_processes_of_torchrun(free_port, path, expected):
    address = ["--master_addr=127.0.0.1", f"--master_port={free_port()}", "--local_addr=127.0.0.1"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", *address]
    subprocess.run([*torchrun, "-m", jobs.__name__, path], cwd=Path(__file__).parents[2], check=True, timeout=600)
    assert_matches(path, expected)
