import os
import secrets
import threading
from contextlib import ExitStack, contextmanager

import httpx
import keras
import pytest
import sqlalchemy as sql
import uvicorn

import kerasrec
from kerasrec.layers import MaskedUserEmbedding
from kerasrec.serving.app import create_app
from kerasrec.serving.experiments import Split
from kerasrec.serving.guard import bind
from kerasrec.serving.service import Service
from kerasrec.store.store import Store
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


@pytest.fixture
def postgresql():
    """The address of a new database."""
    if not (address := os.environ.get("KERASREC_TEST_POSTGRESQL")):
        pytest.skip("needs PostgreSQL")
    url, name = sql.make_url(address), f"kerasrec_test_{secrets.token_hex(6)}"
    engine = sql.create_engine(url.set(drivername="postgresql+psycopg"), poolclass=sql.NullPool)
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgresql"])
def address(request, tmp_path):
    """That of a new store of each kind."""
    return request.getfixturevalue("postgresql") if request.param == "postgresql" else tmp_path / "store.sqlite"


@contextmanager
def running(service, token=None):
    with service, bind("127.0.0.1", 0, token) as socket:
        socket.listen()
        server = uvicorn.Server(uvicorn.Config(create_app(service, token), log_config=None, log_level="warning"))
        thread = threading.Thread(target=server.run, args=[[socket]])
        url = f"http://127.0.0.1:{socket.getsockname()[1]}"
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            thread.start()
            try:
                yield client
            finally:
                server.should_exit = True
                thread.join()


@pytest.fixture
def serve(model, tmp_path):
    """Starts a server on loopback and returns a client of it, which also has its `service` and can `stop` it.

    It serves a ready recommender, or else `models` over `articles`. The default is `model` over the clean articles.
    """
    with ExitStack() as everything:

        def start(recommender=None, token=None, *, models=(), shares=(), articles=None, store=None, **options):
            def open_model(source, catalogue):
                return recommender or kerasrec.Recommender(model if source == "model" else source, catalogue)

            stack = everything.enter_context(ExitStack())
            opened = stack.enter_context(Store(store or tmp_path / "store.sqlite"))
            articles = articles or (recommender or clean()).articles
            service = Service(opened, Split(models or ["model"], shares), articles, open_model, **options)
            client = stack.enter_context(running(service, token))
            client.service, client.stop = service, stack.close
            return client

        yield start
