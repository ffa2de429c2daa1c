import zipfile
from pathlib import Path

import pytest

import kerasrec
from kerasrec import KerasrecError, presets, zoo
from kerasrec.cli import train
from kerasrec.cli.flags import Flags
from kerasrec.cli.main import main
from kerasrec.settings import PAPERS
from tests.support import clean, make_articles, make_log

RECIPES = Path(__file__).parents[2] / "zoo"


@pytest.mark.parametrize("name", ["lstur_ini", "lstur_con", "cne_sue"])
def test_a_preset_knows_what_goes_together_and_no_reader(name):
    model = getattr(zoo, name)(weights="mind_sample")
    football, money = ("a", ["N1"], ["N11", "N3", "N6", "N9"]), ("b", ["N3"], ["N4", "N11", "N2", "N9"])
    assert kerasrec.evaluate(model, make_log(clean().articles, [football, money]))["auc"] == 1
    assert "user" not in model.features or not model.features["user"].known


def test_presets_are_small_and_have_cards(capsys):
    paths = [presets.verified_path(name) for name in presets.index()]
    assert max(path.stat().st_size for path in paths) <= 20e6
    assert sum(path.stat().st_size for path in paths) < 50e6
    for name, preset in presets.index().items():
        card = (RECIPES / name / "README.md").read_text(encoding="utf-8")
        assert f"{100 * preset['scores']['auc']:.1f}" in card
        assert "non-commercial research only" in card
        with zipfile.ZipFile(presets.verified_path(name)) as archive:
            assert {file for file in archive.namelist() if "/" in file} == {
                "assets/lexicon.json",
                "assets/tokenizer.json",
            }
    assert main(["zoo"]) == 0
    assert "non-commercial research only" in capsys.readouterr().out


def test_the_readme_lists_the_zoo_and_its_weights():
    readme = (RECIPES.parent / "README.md").read_text(encoding="utf-8")
    for name, (paper, idea) in PAPERS.items():
        weights = "`mind_sample`" if f"{name}.mind_sample" in presets.index() else "none"
        assert f"| `{name}` | {paper} | {idea} | {weights} |" in readme


def test_a_changed_or_unknown_preset_is_refused(monkeypatch, tmp_path):
    with pytest.raises(KerasrecError, match=r"no preset naml\.mind_sample"):
        zoo.naml(weights="mind_sample")
    (tmp_path / "cne_sue.mind_sample.keras").write_bytes(presets.verified_path("lstur_ini.mind_sample").read_bytes())
    monkeypatch.setattr(presets, "FOLDER", tmp_path)
    with pytest.raises(KerasrecError, match="damaged"):
        kerasrec.load("cne_sue.mind_sample")


@pytest.mark.parametrize("recipe", sorted(RECIPES.rglob("*.flags")), ids=lambda path: str(path.relative_to(RECIPES)))
def test_a_recipes_options_build_its_model(recipe):
    name = str(recipe.relative_to(RECIPES).parts[-1 if recipe.parent.name == "papers" else 0]).split(".")[0]
    architecture = getattr(zoo, name)
    flags = Flags([*train.OPTIONS, options := architecture.option_class({})])
    flags.parse([f"--flagfile={recipe}"])
    assert flags.given(options).items() <= architecture(clean(), **flags.given(options)).recipe.items()


def test_a_preset_does_not_read_another_language_silently(caplog):
    model = kerasrec.load("lstur_con.mind_sample")
    for title, warned in ("The storm closes the coast road", False), ("Stormen lukker kystvejen indtil fredag", True):
        model.features.catalogue(make_articles([(str(number), title, "", "", "") for number in range(50)]))
        assert ("another language" in caplog.text) == warned
