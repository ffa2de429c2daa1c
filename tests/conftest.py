import os

import pytest

from kerasrec import backend

backend.select()
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # tiny models spend their time compiling


def pytest_terminal_summary(terminalreporter):
    if count := sum("needs PostgreSQL" in str(test.longrepr) for test in terminalreporter.stats.get("skipped", ())):
        cure = "Put tools/with_postgresql.sh before the command, or set KERASREC_TEST_POSTGRESQL to a server's URL"
        terminalreporter.write_line(f"{count} tests were skipped for want of PostgreSQL. {cure}.")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERASREC_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A folder with a random two-layer BERT in keras-nlp's preset format, whose pieces are letters."""
    import string

    import keras
    import keras_nlp

    keras.utils.set_random_seed(0)
    folder = str(tmp_path_factory.mktemp("backbone"))
    letters = list(string.ascii_lowercase)
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    keras_nlp.models.BertBackbone(len(pieces), 2, 2, 12, 16, dropout=0.0, max_sequence_length=64).save_to_preset(folder)
    keras_nlp.tokenizers.BertTokenizer(pieces, lowercase=True).save_to_preset(folder)
    return folder
