import logging

import pytest

from kerasrec.cli.main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and returns its exit status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    log = logging.getLogger("kerasrec")
    for attribute in "handlers", "propagate":
        monkeypatch.setattr(log, attribute, getattr(log, attribute))
    return lambda *arguments: (main([str(argument) for argument in arguments]), *capsys.readouterr())
