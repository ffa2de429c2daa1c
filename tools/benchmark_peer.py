"""Times the LSTUR-ini of `recommenders` 1.2.1. `benchmark.py` runs this with the peer's own Python.

Usage: benchmark_peer.py FOLDER STEPS EVALUATE, where FOLDER holds `train/` and `dev/` as MIND files. Prints JSON.
"""

import json
import pickle
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np
from recommenders.models.newsrec.io.mind_iterator import MINDIterator
from recommenders.models.newsrec.models.lstur import LSTURModel
from recommenders.models.newsrec.newsrec_utils import prepare_hparams, word_tokenize

BATCH = 64


def column(path: Path, index: int) -> list[str]:
    return [line.split("\t")[index] for line in path.read_text(encoding="utf-8").split("\n") if line]


def build(folder: Path) -> LSTURModel:
    words = {word for title in column(folder / "train/news.tsv", 3) for word in word_tokenize(title)}
    for name, values in ("words", words), ("users", set(column(folder / "train/behaviors.tsv", 1))):
        rows = {value: row for row, value in enumerate(["", *sorted(values)])}  # row 0 is for what is unknown
        (folder / name).write_bytes(pickle.dumps(rows))
    np.save(folder / "vectors.npy", np.random.default_rng(0).normal(0, 0.1, (len(words) + 1, 300)).astype("float32"))
    files = {"wordDict_file": "words", "userDict_file": "users", "wordEmb_file": "vectors.npy"}
    sizes = {"word_emb_dim": 300, "filter_num": 400, "attention_hidden_dim": 200, "gru_unit": 400, "window_size": 3}
    shapes = {"title_size": 30, "his_size": 50, "npratio": 4, "batch_size": BATCH}
    recipe = {"model_type": "lstur", "type": "ini", "data_format": "news", "cnn_activation": "relu", "dropout": 0.2}
    scoring = {
        "loss": "cross_entropy_loss",
        "support_quick_scoring": True,
        "metrics": ["group_auc", "mean_mrr", "ndcg@5;10"],
    }
    paths = {key: str(folder / name) for key, name in files.items()}
    return LSTURModel(prepare_hparams(**paths, **sizes, **shapes, **recipe, **scoring), MINDIterator, seed=0)


def main(folder: Path, steps: int, evaluate: bool) -> None:
    model, figures = build(folder), {}
    train, dev = ([str(folder / split / name) for name in ("news.tsv", "behaviors.tsv")] for split in ("train", "dev"))
    batches = model.train_iterator.load_data_from_file(*train)
    for count in 2, steps:  # the first two steps read the files and build the graph
        start, clicks = time.perf_counter(), 0
        for batch in islice(batches, count):
            model.train(batch)
            clicks += len(batch["labels"])
        figures["clicks_per_second"] = clicks / (time.perf_counter() - start)
    for call in ("first_evaluation", "second_evaluation") if evaluate else ():
        start = time.perf_counter()
        model.run_eval(*dev)
        figures[call] = time.perf_counter() - start
    print(json.dumps(figures))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "True")
