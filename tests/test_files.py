import errno
import os

import pytest

from kerasrec.errors import KerasrecError
from kerasrec.files import atomic_write


def write(path, text="new", error=None):
    with atomic_write(path) as temporary:
        temporary.write_text(text)
        if error:
            raise error


def test_the_file_appears_only_at_the_end(tmp_path):
    path = tmp_path / "run" / "best.weights.h5"
    with atomic_write(path) as temporary:
        temporary.write_text("new")
        assert temporary.name.endswith(".weights.h5")
        assert list(path.parent.iterdir()) == [temporary]
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "new"


def test_permissions_are_those_of_any_new_file(tmp_path):
    write(tmp_path / "atomic")
    (tmp_path / "plain").touch()
    assert (tmp_path / "atomic").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize(
    ("error", "raised", "message"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), KerasrecError, "Cannot write .*model.keras: No space"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_failure_leaves_only_the_old_file(tmp_path, error, raised, message):
    path = tmp_path / "model.keras"
    write(path, "old")
    with pytest.raises(raised, match=message):
        write(path, error=error)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_link_is_written_through(tmp_path):
    write(tmp_path / "real", "old")
    (tmp_path / "link").symlink_to("real")
    write(tmp_path / "link")
    assert (tmp_path / "real").read_text() == "new"


@pytest.mark.parametrize(("name", "message"), [("", "it is a folder"), ("file/below", "Not a directory")])
def test_an_impossible_path_is_refused(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(KerasrecError, match=message):
        write(tmp_path / name)
