import multiprocessing
import socket

import pytest

from tests.processes import jobs

PATIENCE = 600
"""Seconds after which a process counts as hung."""


class Job:
    def __init__(self, process, output):
        self.process, self._output = process, output

    def finish(self, *statuses):
        """Waits for the job to end with one of `statuses`, and returns what it printed."""
        self.process.join(PATIENCE)
        printed = self._output.read_text()
        assert self.process.exitcode in statuses, printed
        return printed


@pytest.fixture
def start(tmp_path):
    """Starts a function of `jobs` in a new process. All are forked from one that has imported the frameworks."""
    context, started = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["tensorflow", "kerasrec.zoo", "kerasrec.training.warm_start", "kerasrec.report"])

    def start(job, *arguments, environment=(), **options):
        output = tmp_path / f"output-{len(started)}.txt"
        process = context.Process(target=jobs.logged, args=(job, output, dict(environment), arguments, options))
        process.start()
        started.append(process)
        return Job(process, output)

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def free_port():
    def free_port():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return free_port


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # torch's threads spin while they wait for those of another process
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_nameindex()[0][1])  # the loopback interface
