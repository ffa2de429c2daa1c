"""A text model is used as its makers describe, or refused with the cause."""

import json
import shutil
import socket
import string
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from safetensors.numpy import save_file

import kerasrec
from kerasrec import KerasrecError, zoo
from kerasrec.text import hub, pretrained
from kerasrec.training.teacher import Teacher
from tests.support import clean

WIDTH, RNG = 4, np.random.default_rng(0)
PIECES = [
    "[PAD]",
    "[UNK]",
    "[CLS]",
    "[SEP]",
    ":",
    "query",
    *(a + b for a in ("", "##") for b in string.ascii_lowercase),
]
SHAPES = {
    "embeddings.word_embeddings.weight": (len(PIECES), WIDTH),
    "embeddings.position_embeddings.weight": (64, WIDTH),
    "embeddings.token_type_embeddings.weight": (2, WIDTH),
    "embeddings.LayerNorm.weight": WIDTH,
    "embeddings.LayerNorm.bias": WIDTH,
    "pooler.dense.weight": (WIDTH, WIDTH),
    "pooler.dense.bias": WIDTH,
}
WEIGHTS = {name: RNG.normal(size=shape).astype("float32") for name, shape in SHAPES.items()}
KERNEL, BIAS = RNG.normal(size=(3, WIDTH)).astype("float32"), RNG.normal(size=3).astype("float32")
CONFIG = {"model_type": "bert", "vocab_size": len(PIECES), "num_hidden_layers": 0, "num_attention_heads": 1}
CONFIG |= {"hidden_size": WIDTH, "intermediate_size": 4, "max_position_embeddings": 64}


def write(folder, pooling="mean_tokens", modules=("Pooling", "Dense", "Normalize"), config=(), prompts=()):
    """A BERT with no layers, in the format of sentence-transformers."""
    documents = {
        "config.json": CONFIG | dict(config),
        "modules.json": [
            {"path": f"{number}_{kind}" if number else "", "type": f"sentence_transformers.models.{kind}"}
            for number, kind in enumerate(["Transformer", *modules])
        ],
        "1_Pooling/config.json": {"pooling_mode_mean_tokens": False, f"pooling_mode_{pooling}": True},
        "2_Dense/config.json": {"in_features": WIDTH, "out_features": 3, "bias": True}
        | {"activation_function": "torch.nn.modules.activation.Tanh"},
        "config_sentence_transformers.json": dict(prompts),
    }
    for name, document in documents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(document))
    save_file(WEIGHTS, folder / "model.safetensors")
    save_file({"linear.weight": KERNEL, "linear.bias": BIAS}, folder / "2_Dense/model.safetensors")
    tokenizer = tokenizers.BertWordPieceTokenizer({piece: row for row, piece in enumerate(PIECES)})
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def expected(pieces, pool):
    words, places, segments, gain, shift, *_ = WEIGHTS.values()
    states = words[[PIECES.index(piece) for piece in pieces]] + places[: len(pieces)] + segments[0]
    states = (states - states.mean(1, keepdims=True)) / states.std(1, keepdims=True) * gain + shift
    vector = np.tanh(KERNEL @ pool(states) + BIAS)
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ("mean_tokens", lambda states: states.mean(0)),
        ("cls_token", lambda states: states[0]),
        ("max_tokens", lambda states: states.max(0)),
        ("lasttoken", lambda states: states[-1]),
    ],
)
def test_the_pooling_the_dense_layer_and_the_prefix(tmp_path, pooling, pool):
    vectors = Teacher(write(tmp_path / "e5-small-v2", pooling)).vectors(["a", "b c"])
    wanted = [expected(["[CLS]", "query", ":", *text, "[SEP]"], pool) for text in ("a", "bc")]
    np.testing.assert_allclose(vectors, wanted, atol=2e-3)


def test_a_saved_backbone_keeps_them(tmp_path):
    prompts = {"prompts": {"topic": "t: ", "document": "d: "}, "default_prompt_name": "topic"}
    model = zoo.naml(clean(), backbone=write(tmp_path / "model", "max_tokens", prompts=prompts))
    model.save(tmp_path / "model.keras")
    shutil.rmtree(tmp_path / "model")
    loaded = kerasrec.load(tmp_path / "model.keras")
    np.testing.assert_allclose(kerasrec.score(loaded, clean()), kerasrec.score(model, clean()), atol=1e-6)
    loaded.features["title"].tokenizer.save(tmp_path)  # as an export does
    plain = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert plain.encode("A").tokens == ["[CLS]", "t", ":", "a", "[SEP]"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"config": {"model_type": "funnel"}}, "no converter for the architecture funnel"),
        ({"config": {"hidden_act": "relu"}}, "hidden_act is relu"),
        ({"pooling": "weightedmean_tokens"}, "pools by weightedmean"),
        ({"modules": ["Pooling", "LayerNorm"]}, "LayerNorm"),
    ],
)
def test_what_cannot_be_honoured_is_refused(tmp_path, options, cause):
    with pytest.raises(KerasrecError, match=f"cannot be converted.*{cause}") as refusal:
        pretrained.load(write(tmp_path, **options))
    assert "folder" not in str(refusal.value).replace(str(tmp_path), "")


def test_a_whole_copy_in_the_cache_needs_no_network(tmp_path, monkeypatch):
    import huggingface_hub.constants

    repository = tmp_path / "models--owner--name"
    snapshot = Path(write(repository / "snapshots" / ("0" * 40), "cls_token"))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(hub, "files", None)
        assert pretrained.load("owner/name").pooling == "cls"
    (snapshot / "modules.json").unlink()  # such a copy does not say how to pool
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        offline = huggingface_hub.HfApi(f"http://127.0.0.1:{closed.getsockname()[1]}", token=False)
        monkeypatch.setattr(huggingface_hub, "model_info", offline.model_info)
        with pytest.raises(KerasrecError, match="no network connection"):
            pretrained.load("owner/name")
