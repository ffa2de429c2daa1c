import io
import json
import re
import subprocess
import sys
import zipfile
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import kerasrec
from kerasrec.cli import train
from kerasrec.cli.main import COMMANDS
from kerasrec.data.writing import write_mind
from tests.support import INPUTS, clean, newsroom, scrambled, tiny, tiny_flags

CLEAN = f"--data={INPUTS / 'same/clean'}"
QUICK = ["--text_model=none", "--epochs=1", "--questions=0"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.keras"
    scrambled(tiny("lstur_con")).save(path)
    return f"--model={path}"


def ranks(path="prediction.zip"):
    with zipfile.ZipFile(path) as archive:
        return [json.loads(line.split()[1]) for line in archive.read("prediction.txt").decode().splitlines()]


def test_the_demo_beats_chance(command):
    status, out, err = command(
        "train", *tiny_flags("lstur_con"), "--learning_rate=0.03", "--epochs=3", "--questions=0", "--json"
    )
    assert status == 0
    assert "simulated" in err
    assert json.loads(out)["auc"] > 0.65
    assert json.loads(out) == json.loads(Path("runs/lstur_con-1/metrics.json").read_text())
    assert "simulated" in Path("runs/lstur_con-1/report.html").read_text(encoding="utf-8")


def test_a_run_records_its_flags_and_is_replaced_only_on_request(command):
    arguments = ["train", CLEAN, *tiny_flags("lstur_ini"), *QUICK, "--output=run", "--mask_rate=0.25"]
    assert command(*arguments)[0] == 0
    saved, config = Path("run/model.keras").read_bytes(), json.loads(Path("run/config.json").read_text())
    assert {field.name for group in train.OPTIONS for field in fields(group)} <= config.keys()
    assert (config["mask_rate"], config["filters"], config["epochs"], config["dropout"]) == (0.25, 7, 1, 0.2)
    status, _, err = command(*arguments)
    assert status == 1
    assert "--overwrite" in err
    assert Path("run/model.keras").read_bytes() == saved
    assert command(*arguments, "--overwrite", "--epochs=0", "--validation_share=0")[0] == 0
    assert Path("run/model.keras").read_bytes() != saved


@pytest.mark.parametrize("name", ["lstur_con", "cne_sue", "live_ranker"])
def test_bfloat16_stays_finite(command, name):
    assert command("train", CLEAN, *tiny_flags(name), *QUICK, "--output=run", "--precision=mixed_bfloat16")[0] == 0
    trained = kerasrec.load("run")
    assert trained.news_encoder.output.dtype == "bfloat16"
    assert np.isfinite(kerasrec.score(trained, clean())).all()


def test_live_ranker_keeps_all_of_training_and_none_of_dev(command, tiny_backbone):
    data = INPUTS / "own_logs/clicks_only"
    arguments = [f"--data={data}", *tiny_flags("live_ranker"), f"--text_model={tiny_backbone}", "--projection=4"]
    status, out, _ = command("train", *arguments, "--epochs=1", "--output=run")
    assert status == 0
    assert all(phrase in out for phrase in ("live_ranker (replayed clicks)", "live_ranker (no clicks)", "drawn"))
    assert out.index("Next click") < out.index("Drawn negatives")
    assert kerasrec.load("run").negatives_drawn
    assert kerasrec.load("run").signals.until == kerasrec.load_dataset(data).train.times.max()


def test_every_saving_of_a_file_scores_the_same(command, model):
    def outcome(folder):
        _, out, _ = command("evaluate", model, f"--data={folder}", "--questions=0", "--json")
        command("predict", model, f"--data={folder}")
        return [json.loads(out)[key] for key in ("auc", "mrr", "ndcg@5", "impressions", "skipped")], ranks()

    expected = outcome(INPUTS / "same/clean")
    assert expected[0][3:] == [10, 0]
    for folder in (INPUTS / "same").iterdir():
        assert outcome(folder) == expected, folder.name


def test_special_files(command, model):
    unlabelled, one_class, unknown = (
        f"--data={INPUTS / 'special' / name}" for name in ("unlabelled", "one_class_impressions", "unknown_articles")
    )
    assert "no labels" in command("evaluate", model, unlabelled)[2]
    assert command("predict", model, unlabelled)[0] == 0
    assert [sorted(line) for line in ranks()] == [list(range(1, n + 1)) for n in clean().candidates.lengths]
    report = json.loads(command("evaluate", model, one_class, "--questions=0", "--json")[1])
    assert (report["impressions"], report["skipped"]) == (8, 2)
    assert command("predict", model, unknown)[0] == 0
    log = kerasrec.load_dataset(INPUTS / "special/unknown_articles").split("test")
    (place,) = np.flatnonzero(log.candidates.flat() < 0)
    assert np.concatenate(ranks())[place] == log.candidates.lengths[log.candidates.owners()[place]]


def test_a_submission_uses_no_click_of_its_split_unless_asked(command):
    scrambled(tiny("live_ranker", newsroom().train.take(slice(100)))).save("live.keras")
    write_mind(newsroom().dev, "labelled")
    write_mind(replace(newsroom().dev, clicked=None), "unlabelled")

    def submitted(*arguments):
        assert command("predict", "--model=live.keras", *arguments)[0] == 0
        return ranks()

    assert (
        submitted("--data=unlabelled")
        == submitted("--data=labelled")
        != submitted("--data=labelled", "--replay_clicks")
    )


def test_any_title_is_printed_in_an_ascii_locale(command, model, monkeypatch):
    Path("articles.csv").write_text("article_id,title\n1,Ny bro åbner 東京\n", encoding="utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
        assert command("recommend", model, "--articles=articles.csv")[0] == 0
    assert "Ny bro åbner 東京" in out.buffer.getvalue().decode()


def test_several_models_are_compared(command, model):
    status, out, _ = command("evaluate", model, model, CLEAN, "--output=report")
    assert status == 0
    assert out.count("Paired difference") == 2
    first, second, *_ = json.loads(Path("report/metrics.json").read_text())["next_click"]["rankers"]
    assert (first["mrr"], second["label"]) == (second["mrr"], f"{first['label']} #2")
    assert Path("report/report.html").exists()


def test_a_model_that_cannot_be_replayed_keeps_its_run(command, monkeypatch):
    monkeypatch.setattr("kerasrec.serving.replay.Recommender", lambda *_: 1 / 0)
    status, out, err = command("train", CLEAN, *tiny_flags("nrms"), "--text_model=none", "--epochs=0", "--output=run")
    assert (status, json.loads(Path("run/metrics.json").read_text())["next_click"]) == (0, None)
    assert "could not be replayed" in out
    assert "division by zero" in err
    assert kerasrec.load("run").name == "nrms"


def test_other_cutoffs_and_a_metric_of_ones_own(command, model):
    Path("mine.py").write_text(
        "from sklearn.metrics import roc_auc_score\ndef hit(labels, scores): return labels[scores.argmax()]"
    )
    arguments = ["evaluate", model, CLEAN, "--code=mine.py", "--cutoffs=1,3", "--metric=hit", "--metric=roc_auc_score"]
    arguments.append("--questions=0")
    assert "nDCG@1 nDCG@3 hit roc_auc_score" in " ".join(command(*arguments, "--output=report")[1].split())
    report = json.loads(Path("report/metrics.json").read_text())
    assert (report["hit"], report["roc_auc_score"]) == pytest.approx((report["ndcg@1"], report["auc"]))
    loaded = kerasrec.load(model.partition("=")[2])
    found = kerasrec.evaluate(loaded, clean(), cutoffs=[3], metrics={"size": lambda labels, scores: len(scores)})
    assert (found["ndcg@3"], found["size"]) == pytest.approx((report["ndcg@3"], clean().candidates.lengths.mean()))
    for options in {"cutoffs": [0]}, {"metrics": {"auc": max}}, {"metrics": {"all": lambda labels, scores: scores}}:
        with pytest.raises(kerasrec.KerasrecError, match=r"cutoffs|metric"):
            kerasrec.evaluate(loaded, clean(), **options)
    assert "function in --code" in command(*arguments, "--metric=missing")[2]


def test_inspect(command):
    status, out, _ = command("inspect", CLEAN, "--json")
    assert status == 0
    assert '"impressions": 10' in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *((["inspect", f"--data={folder}"], ".tsv") for folder in sorted((INPUTS / "refused").iterdir())),
        (["train", CLEAN, *QUICK, "--gcn_depth=2"], "flag 'gcn_depth'"),
        (["train", CLEAN, *QUICK, "--nolong_term", "--mask_rate=0.1"], "does not use mask_rate"),
        (["train", "--epoch=2"], "Did you mean"),
        (["train", "--model=bert"], "lstur_ini"),
        (["train", "--backend=mxnet"], "Unknown backend"),
        (["train", "stray"], "not a flag"),
        (["train", "--events=events.csv"], "--articles"),
        (["evaluate", CLEAN, "--questions=-1"], "at least 0"),
        (["evaluate", CLEAN], "--model is required"),
        (["evaluate", CLEAN, "--model=missing.keras"], "missing.keras"),
        (["evaluate", CLEAN, f"--model={INPUTS / 'same/clean/news.tsv'}"], "not a .keras file"),
    ],
)
def test_a_fault_is_one_message(command, arguments, message):
    status, out, err = command(*arguments)
    assert (status, out) == (1, "")
    assert message in err
    assert "Traceback" not in err


def test_a_missing_backend_gives_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "pip install torch" in command("train", "--backend=torch")[2]


def test_help_imports_no_framework():
    script = f"""
import sys
from kerasrec.cli.main import main
assert not any(main([name, "--help"]) for name in {[name for name in COMMANDS if name != "train"]})
assert not {{"keras", "tensorflow", "jax", "torch", "pandas"}} & set(sys.modules)
"""
    assert "--k=10" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("flags", [[], ["--model=live_ranker"], ["--model=cne_sue", "--text_model=none"], ["--live"]])
def test_help_shows_the_defaults_that_a_run_uses(command, monkeypatch, flags):
    def note(model, *_, **__):
        recipes.append(model.recipe)
        raise KeyboardInterrupt

    recipes, sizes = [], ["--word_dim=4", "--attention_dim=2"]
    monkeypatch.setattr("kerasrec.training.run.warm_start", note)
    monkeypatch.setattr("kerasrec.training.run.epochs", note)
    shown = dict(re.findall(r"^  --(\w+)=(\S+)", command("train", *flags, *sizes, "--help")[1], re.M))
    command("train", CLEAN, *flags, *sizes)
    used = {name: str(value).lower() for name, value in recipes[0].items() if value is not None and name != "user_rank"}
    assert used.items() <= shown.items()


def test_the_tool_prints_json_alone_and_no_start_up_noise(model):
    tool = Path(__file__).parents[2] / "tools/evaluate.py"
    done = subprocess.run(
        [sys.executable, tool, model, CLEAN, "--questions=2", "--json"], check=True, capture_output=True, text=True
    )
    assert json.loads(done.stdout)["impressions"] == 10
    assert done.stderr == ""
