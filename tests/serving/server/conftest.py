import threading
from contextlib import ExitStack, closing, contextmanager

import httpx
import keras
import pytest
import uvicorn

import kerasrec
from kerasrec.layers import MaskedUserEmbedding
from kerasrec.serving.app import create_app
from kerasrec.serving.guard import bind
from kerasrec.serving.service import Service
from kerasrec.serving.store import Store
from kerasrec.zoo.lstur import title_cnn
from tests.support import TINY, clean, newsroom, scrambled, tiny


@pytest.fixture(scope="package")
def model():
    """A model with an encoder that the zoo does not have, and with a vector per reader."""

    def own_encoder(reader, options):
        users, rows = reader.users()
        return keras.ops.sum(reader.history, axis=1) + MaskedUserEmbedding(rows, reader.width)(users)

    return scrambled(kerasrec.ranker(newsroom().train, title_cnn, own_encoder, **TINY["lstur_ini"]))


@pytest.fixture(scope="package")
def live_model():
    return scrambled(tiny("live_ranker", newsroom().train, feedback_delay=0.0))


@contextmanager
def running(recommender, path, token=None):
    with closing(Store(path)) as store, bind("127.0.0.1", 0, token) as socket:
        socket.listen()
        server = uvicorn.Server(uvicorn.Config(create_app(Service(recommender, store), token), log_level="warning"))
        thread = threading.Thread(target=server.run, args=[[socket]])
        with httpx.Client(
            base_url=f"http://127.0.0.1:{socket.getsockname()[1]}", trust_env=False, timeout=60
        ) as client:
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = True
                thread.join()


@pytest.fixture
def serve(model, tmp_path):
    """Starts a server on loopback, by default over the clean articles, and returns a client of it."""
    with ExitStack() as stack:

        def start(recommender=None, token=None):
            recommender = recommender or kerasrec.Recommender(model, clean().articles)
            return stack.enter_context(running(recommender, tmp_path / "store.sqlite", token))

        yield start
