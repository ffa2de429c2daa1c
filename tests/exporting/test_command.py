"""The command, the manual's example, and what a failed export leaves behind."""

import json
import logging
import subprocess
import sys

import numpy as np
import pytest

import kerasrec
from kerasrec import KerasrecError, backend
from kerasrec.cli.main import main
from kerasrec.exporting import check, child, formats
from tests.serving.own_models import Faded, columns_model
from tests.support import ROOT, blocks, make_articles, make_log, scrambled, tiny

on_tensorflow = pytest.mark.skipif(backend.current() != "tensorflow", reason="a child process would not be patched")


@pytest.fixture(scope="module")
def model():
    return scrambled(tiny("lstur_ini"))


@pytest.fixture(autouse=True)
def restored_logger(monkeypatch):
    for attribute in "handlers", "propagate":  # the command sets these
        monkeypatch.setattr(logging.getLogger("kerasrec"), attribute, getattr(logging.getLogger("kerasrec"), attribute))


def python(code, folder):
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_the_manuals_example_runs_without_keras_on_an_export_from_another_backend(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(backend, "current", lambda: "jax")  # so the command does the work, in a child process
        manifest = kerasrec.export(model, tmp_path / "export", readers=True)
    assert max(manifest["differences"].values()) < 1e-4
    assert [entry.name for entry in tmp_path.iterdir()] == ["export"]

    (example,) = blocks(ROOT / "docs/export.md", "python")
    blocked = "import sys; sys.modules.update(dict.fromkeys(['keras', 'kerasrec', 'tensorflow', 'jax', 'torch']))\n"
    scores, columns = map(json.loads, python(f"{blocked}{example}print(json.dumps(articles))", tmp_path))
    articles = make_articles(list(zip("abcde", *columns.values(), strict=True)))
    np.testing.assert_allclose(scores, kerasrec.score(model, make_log(articles, [("U1", "ab", "cde")])), atol=1e-4)


@on_tensorflow
def test_json_lists_only_the_inputs_that_the_model_reads(tmp_path, capsys):
    scrambled(tiny("lstur_con", short_term=False)).save(tmp_path / "model.keras")
    assert main(["export", f"--model={tmp_path}/model.keras", f"--output={tmp_path}/new/export", "--json"]) == 0
    assert list(json.loads(capsys.readouterr().out)["inputs"]["scorer"]) == ["candidates", "user"]
    assert json.loads((tmp_path / "new/export/lexicon.json").read_text())["tables"]["user"] == []


@on_tensorflow
def test_the_signals_of_an_export_name_no_reader_unless_asked(tmp_path, monkeypatch):
    monkeypatch.setattr("kerasrec.exporting.formats.write", lambda *_: None)  # the graphs are slow, and hold no ids
    monkeypatch.setattr("kerasrec.exporting.formats.RUNTIMES", {})
    monkeypatch.setattr("kerasrec.exporting.check.differences", lambda *_: {})
    model = tiny("live_ranker")
    reader = json.dumps(model.signals.readers[0]).encode()
    for readers in False, True:
        kerasrec.export(model, tmp_path / str(readers), readers=readers)
        with np.load(tmp_path / str(readers) / "signals.npz") as arrays:
            assert any(reader in array.tobytes() for array in arrays.values()) == readers
    assert model.signals.readers


def test_help_imports_no_framework(tmp_path):
    code = "import sys; from kerasrec.cli.main import main; main(['export', '--help']); print(*sys.modules)"
    *shown, modules = python(code, tmp_path)
    assert any("--output" in line for line in shown)
    assert not {"keras", "tensorflow", "jax", "torch", "onnx", "onnxruntime"} & set(modules.split())


def test_a_missing_extra_names_the_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    assert main(["export", "--model=model.keras"]) == 1
    assert "needs tf2onnx. Install with: pip install tf2onnx" in capsys.readouterr().err


def test_a_child_process_does_not_run_the_users_script_again(tmp_path, monkeypatch):
    monkeypatch.setattr(Faded, "__module__", "__main__")
    with pytest.raises(KerasrecError, match="cannot import Faded from your script"):
        child.write(columns_model(), tmp_path, readers=False)


def test_a_path_is_no_model(tmp_path):
    with pytest.raises(KerasrecError, match="takes a model"):
        kerasrec.export("model.keras", tmp_path)


@pytest.mark.parametrize("output", [".", "notes.txt", "notes.txt/export"])
def test_nothing_is_overwritten(model, tmp_path, output):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(KerasrecError, match=r"overwrites nothing|Not a directory"):
        kerasrec.export(model, tmp_path / output)
    assert {entry.name: entry.read_text() for entry in tmp_path.iterdir()} == {"notes.txt": "mine"}


@on_tensorflow
@pytest.mark.parametrize(("error", "shown"), [(2e-4, "2.0e-04"), (np.nan, "nan")])
def test_wrong_scores_fail_and_leave_nothing(model, tmp_path, monkeypatch, error, shown):
    monkeypatch.setattr(formats, "write", lambda model, folder: None)
    monkeypatch.setattr(formats, "RUNTIMES", {"onnx": lambda folder: None})
    monkeypatch.setattr(check, "exported_scores", lambda model, run, log: kerasrec.score(model, log) + error)
    with pytest.raises(KerasrecError, match=f"onnx scores differ from the Keras scores by up to {shown}"):
        kerasrec.export(model, tmp_path / "export")
    assert not list(tmp_path.iterdir())


@on_tensorflow
def test_a_failed_conversion_is_one_message_and_keeps_an_empty_folder(model, tmp_path, monkeypatch):
    def fail(model, folder):
        raise RuntimeError("no such operator")

    monkeypatch.setattr(formats, "write", fail)
    with pytest.raises(KerasrecError, match="Cannot export lstur_ini: no such operator"):
        kerasrec.export(model, tmp_path)
    assert not list(tmp_path.iterdir())


@on_tensorflow
def test_a_file_that_appears_meanwhile_is_kept(model, tmp_path, monkeypatch):
    def write(model, folder, readers):
        for place, text in (folder, "exported"), (tmp_path, "mine"):
            (place / "export.json").write_text(text)

    monkeypatch.setattr("kerasrec.exporting.bundle._write", write)
    with pytest.raises(KerasrecError, match="overwrites nothing"):
        kerasrec.export(model, tmp_path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["mine"]
