import csv
import io
import re

import pandas as pd
import pytest

from kerasrec.errors import KerasrecError
from kerasrec.reading import files
from kerasrec.reading.loading import load_dataset, read_articles


def resaved(text, **settings):
    frame = pd.read_table(io.StringIO(text), header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)
    return frame.to_csv(**{"sep": "\t", "header": False, "index": False} | settings)


def test_clean_files(inputs, spelled):
    data = load_dataset(inputs / "same/clean")
    log, articles = data.train, data.articles
    assert (len(articles), len(log), log.clicked.sum(), log.format, log.notes) == (12, 10, 11, "mind", ())
    assert articles.titles[1].startswith('"Never again')
    assert (articles.titles[4], articles.abstracts[2], articles.abstracts[11]) == ("NA", "", "null")
    assert (articles.categories[0], articles.subcategories[0]) == ("sports", "football")
    assert spelled(log)[2:4] == [
        ("U3", "2024-03-13T19:05:58", "", "N11 N2 N3", "001"),
        ("U4", "2024-03-14T00:05:58", "N10", "N5 N1 N12", "011"),
    ]


@pytest.mark.parametrize(
    "folder", ["bom_crlf_blank_lines", "header_and_extra_column", "iso_dates", "no_impression_id", "saved_by_pandas"]
)
def test_same_as_clean(inputs, folder):
    clean, other = (load_dataset(inputs / "same" / name).train for name in ("clean", folder))
    assert other.fingerprint() == clean.fingerprint()


@pytest.mark.parametrize("labelled", [True, False])
def test_ids_that_end_like_labels(inputs, edited, spelled, labelled):
    def change(text):
        return text if labelled else re.sub(r"(-\d{4}-1)-[01]", r"\1", text)

    log = load_dataset(edited("same/dashes_in_ids", "behaviors.tsv", change)).train
    log.articles.ids[:] = [f"N{number}" for number in range(1, 13)]
    assert spelled(log) == spelled(load_dataset(inputs / ("same/clean" if labelled else "special/unlabelled")).train)


RESAVINGS = {
    "commas": lambda text: resaved(text, sep=","),
    "semicolons": lambda text: resaved(text, sep=";"),
    "all quoted": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "index and numbered columns": lambda text: resaved(text, index=True, header=True),
    "title": lambda text: "Exported on Monday\n\n" + text,
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "stray spaces": lambda text: text.replace("\t", " \t ").replace(" N1", "  N1"),
    "empty rows": lambda text: text.replace("\n", "\n\t\t\n \n", 2),
    "repeated rows": lambda text: text * 2,
}


@pytest.mark.parametrize("block", [files.BLOCK, 200])
@pytest.mark.parametrize("name", ["news.tsv", "behaviors.tsv"])
@pytest.mark.parametrize("change", RESAVINGS)
def test_resaved(inputs, edited, monkeypatch, name, change, block):
    expected = load_dataset(inputs / "same/clean").train.fingerprint()
    monkeypatch.setattr(files, "BLOCK", block)
    assert load_dataset(edited("same/clean", name, RESAVINGS[change])).train.fingerprint() == expected


def test_stray_quotation_marks_do_not_join_rows(tmp_path):
    (tmp_path / "news.tsv").write_text('N1\ta\tb\t"Never again\nN2\ta\tb\tA pizza of 12"\n')
    assert list(read_articles(tmp_path / "news.tsv").titles) == ['"Never again', 'A pizza of 12"']


def test_unlabelled(inputs):
    log = load_dataset(inputs / "special/unlabelled").split("test")
    assert log.candidates.lengths.sum() == 46
    with pytest.raises(KerasrecError, match="no labels"):
        _ = log.labels


def test_unknown_articles(inputs, spelled, caplog):
    log = load_dataset(inputs / "special/unknown_articles").train
    assert spelled(log)[0][2] == "N4 N10 N9"
    assert spelled(log)[5][2:] == ("N4 N10 N9", "N3 N11 N2 ?", "0100")
    assert caplog.messages == list(log.notes)
    [note] = log.notes
    assert re.search("N404.*N405.*1 in histories.*1 among the candidates", note)
    assert (log.histories.starts[0], log.histories.stops[0]) == (log.histories.starts[5], log.histories.stops[5])


def test_an_unknown_candidate_keeps_its_label(edited, spelled):
    log = load_dataset(edited("same/clean", "behaviors.tsv", lambda text: text.replace("N8-1", "N88-1"))).train
    assert spelled(log)[0][3:] == ("N5 N11 N6 ?", "0001")


def test_impressions_are_keyed_by_position(edited):
    log = load_dataset(edited("same/clean", "behaviors.tsv", lambda text: re.sub(r"(?m)^\d+", "0", text))).train
    assert list(log.ids) == ["0"] * 10


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("cut_off_download", r"behaviors.tsv, line 10: .*cut off"),
        ("files_swapped", r"news.tsv, line 1: .*swapped"),
        ("git_lfs_pointer", r"behaviors.tsv is a Git LFS pointer"),
    ],
)
def test_refused(inputs, folder, message):
    with pytest.raises(KerasrecError, match=message):
        load_dataset(inputs / "refused" / folder).split("train")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("behaviors.tsv", lambda text: text[:-4], "line 10: the candidate 'N1' lacks its label"),
        ("behaviors.tsv", lambda text: re.sub("-[01](?!\n$)", "", text), "line 10: .*has a label"),
        ("behaviors.tsv", lambda text: text.replace("N11-0 N2-0 N3-1", ""), "line 3: .*candidates, not 0"),
        ("behaviors.tsv", lambda text: text.replace("N3-1", "N3-1 " * 10_000), "line 3: .*10,000 candidates"),
        ("behaviors.tsv", lambda text: text.replace("N", "M"), "most article ids are unknown"),
        ("behaviors.tsv", lambda text: "", "behaviors.tsv is empty"),
        ("behaviors.tsv", lambda text: "<!DOCTYPE html><p>Sign in", "is a web page"),
        ("news.tsv", lambda text: text.replace("Storm warning", "Storm\twarning"), "line 6: expected 8 fields"),
        ("news.tsv", lambda text: text.replace("N9", "N1"), "line 9: article 'N1' is also on line 1"),
        ("news.tsv", lambda text: text.replace("Ferries", "ferry " * 400_000), "line 6: a line may hold at most"),
        ("news.tsv", lambda text: text.encode("cp1252", "replace"), "line 7: .*--encoding"),
    ],
)
def test_faults_name_their_line(edited, name, change, message):
    with pytest.raises(KerasrecError, match=message):
        load_dataset(edited("same/clean", name, change)).split("train")
