import json
import re
import shutil

from kerasrec.reading.inspection import format_inspection, inspect
from kerasrec.reading.loading import load_dataset


def test_figures(inputs, tmp_path):
    shutil.copytree(inputs / "special/unknown_articles", tmp_path / "train")
    shutil.copytree(inputs / "same/clean", tmp_path / "dev")
    with (tmp_path / "dev/news.tsv").open("a") as news:
        news.write("N13\tnews\tworld\tFresh\t\t\t[]\t[]\n")
    (tmp_path / "dev/behaviors.tsv").write_text("1\tU1\t2024-03-16\t\tN1 N2 N3\n2\tU9\t2024-03-17\tN4\tN1 N13\n")
    report = json.loads(json.dumps(inspect(load_dataset(tmp_path))))
    train, dev = report["splits"].values()
    assert report["articles"]["empty"] == {"title": 0, "abstract": 2, "category": 0, "subcategory": 0, "published": 13}
    assert (train["impressions"], train["readers"], train["clicks"], train["empty_histories"]) == (10, 5, 11, 2)
    assert (train["unknown_candidates"], train["unknown_history_ids"], len(report["notes"])) == (1, 1, 1)
    assert (train["first_time"], train["last_time"]) == ("2024-03-13T09:05:58", "2024-03-15T06:05:58")
    assert train["history_length"] == {"median": 3, "mean": 2.6, "max": 5}
    assert (dev["clicks"], dev["unseen_readers"], dev["unseen_articles"]) == (None, 0.5, 0.25)
    assert re.search(r"Readers not in train +- +50\.0%\n", format_inspection(report))


def test_one_class_impressions(inputs):
    report = inspect(load_dataset(inputs / "special/one_class_impressions"))
    assert report["splits"]["train"]["one_class_impressions"] == 2
