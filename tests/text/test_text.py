import gzip
import logging
import zipfile

import pytest

from kerasrec import KerasrecError
from kerasrec.text import pretrained
from kerasrec.text.tokenizer import JsonTokenizer
from kerasrec.text.word_vectors import read_word_vectors
from tests.support import tiny

ENGLISH = ["What the storm left behind", "Shares slip", "Coach leaves after three defeats"]
DANISH = ["Træneren går af efter tre nederlag", "Her er alt, du skal vide for at sove", "Nyt album: The End"]


@pytest.mark.parametrize(
    ("title", "words"),
    [
        ("Smørrebrød på café!", ["smørrebrød", "på", "café", "!"]),
        ("Cafe\u0301", ["café"]),
        ("東京で大雨", ["東", "京", "で", "大", "雨"]),
        ("मानसून जल्दी आया", ["मानसून", "जल्दी", "आया"]),
    ],
)
def test_titles_keep_their_words(title, words):
    tokenizer = JsonTokenizer.from_texts([title], 100)
    assert [tokenizer.words[i] for i in tokenizer.encode([title], 32)[0]] == words


def test_rare_and_unseen_words_are_unknown_and_long_texts_are_cut():
    ids = JsonTokenizer.from_texts(["b b b a a c"], 3).encode(["A c new b", "", "a " * 9], 4)
    assert [ids[i].tolist() for i in range(3)] == [[2, 0, 0, 1], [], [2] * 4]


@pytest.mark.parametrize(
    "text",
    [
        "storm 1 2\ncup 3 4\n",
        "3 2\nStorm 9 9 \nstorm 1 2 \nCup 3 4 \n",
        "\ufeffstorm 1 2\r\n\r\nstorm at sea 5 5\r\ncup\t3\t4\r\n",
    ],
)
def test_glove_and_word2vec_files(tmp_path, text):
    (tmp_path / "vectors.txt").write_bytes(text.encode())
    model = tiny("lstur_ini", word_dim=2, word_vectors=tmp_path / "vectors.txt")
    table, words = model.news_encoder.get_layer("words").get_weights()[0], model.features["title"].words
    assert table[[words.index("storm"), words.index("cup")]].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 1 2 3\n", "line 1.*3 numbers, but word_dim is 2"),
        (b"a 1 2\nb 1 nan\n", "line 2"),
        (b"a 1 2\nb 1 2 3\n", "line 2.*3 numbers"),
        (b"z 1 2\n", "none of"),
        (b"1 2\na \xff\xfe", "utf-8"),
    ],
)
def test_bad_word_vectors_name_the_cause(tmp_path, content, message):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(KerasrecError, match=message):
        read_word_vectors(tmp_path / "vectors.txt", ["a", "b"], 2)


def test_word_vectors_as_they_are_downloaded(tmp_path):
    (tmp_path / "cc.vec.gz").write_bytes(packed := gzip.compress(b"2 2\nb 3 4 \na 1 2 \n"))
    with zipfile.ZipFile(tmp_path / "glove.zip", "w") as archive:
        archive.writestr("glove.3d.txt", "b 7 8 9\n")
        archive.writestr("glove.2d.txt", "b 3 4\na 1 2\n")
        archive.writestr("__MACOSX/._glove.2d.txt", "a b c")
    for name in "cc.vec.gz", "glove.zip":
        rows, vectors = read_word_vectors(tmp_path / name, ["a", "b"], 2)
        assert (rows.tolist(), vectors.tolist()) == ([1, 0], [[3, 4], [1, 2]])
    with pytest.raises(KerasrecError, match=r"word_dim, 5, but holds glove\.3d\.txt of width 3"):
        read_word_vectors(tmp_path / "glove.zip", ["a"], 5)
    for content, cause in (packed[:-9], "ended before"), (gzip.compress(b"\n" * 10**6), "hold no numbers"):
        (tmp_path / "cc.vec.gz").write_bytes(content)
        with pytest.raises(KerasrecError, match=cause):
            read_word_vectors(tmp_path / "cc.vec.gz", ["a"], 2)


def test_an_english_model_is_never_silently_used_on_danish(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("kerasrec"), "propagate", True)
    assert pretrained.choose("auto", ENGLISH) == pretrained.ENGLISH
    assert pretrained.choose("auto", DANISH) == pretrained.MULTILINGUAL
    assert pretrained.choose(pretrained.MULTILINGUAL, DANISH) == pretrained.MULTILINGUAL
    assert not caplog.text
    assert pretrained.choose("sentence-transformers/all-MiniLM-L6-v2", DANISH) == pretrained.ENGLISH
    assert "do not look English" in caplog.text
