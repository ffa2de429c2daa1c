"""`kerasrec serve`."""

import logging
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kerasrec.cli.flags import Flags
from kerasrec.cli.recommend import RecommenderOptions, open_recommender, read_catalogue
from kerasrec.cli.shared import Backend
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import Checked, option


@dataclass(frozen=True)
class Options(Checked):
    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs a token.")
    port: int = option(8000, "The port. 0 takes a free one.", 0, 65535)
    token_file: str = option("", "A file with the token that clients must send. The default is KERASREC_TOKEN, if set.")
    store: str = option("kerasrec.sqlite", "The file that keeps posted articles and events.")


OPTIONS = (RecommenderOptions, Options, Backend, ReadOptions)


def run(flags: Flags) -> None:
    try:
        import uvicorn

        from kerasrec.serving.app import create_app
    except ModuleNotFoundError as error:
        raise KerasrecError(f"Serving needs {error.name}. Install it with: pip install fastapi uvicorn") from error
    from kerasrec.serving.guard import bind
    from kerasrec.serving.service import Service
    from kerasrec.serving.store import Store

    options = flags.read(Options)
    token = _token(options.token_file)
    # Everything that can be refused quickly comes before the model, which takes seconds.
    with bind(options.host, options.port, token) as socket:
        articles = read_catalogue(flags)
        with closing(Store(options.store)) as store:
            recommender = open_recommender(flags, articles)
            app = create_app(Service(recommender, store), token, flags.read(ReadOptions).timezone)
            socket.listen()
            host, port = socket.getsockname()[:2]
            logging.getLogger("kerasrec").info(
                f"Serving {recommender.model.name} with {len(recommender):,} articles at "
                f"http://{f'[{host}]' if ':' in host else host}:{port}/ and keeping what is posted in {store.path}"
            )
            uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=10)).run([socket])


def _token(file: str) -> str | None:
    """Never a flag's value, which every user of the machine could read in the list of processes."""
    try:
        text = Path(file).expanduser().read_text("utf-8", "replace") if file else os.environ.get("KERASREC_TOKEN")
    except OSError as error:
        raise KerasrecError(f"Cannot read {file}: {error.strerror}.") from error
    return None if text is None else text.strip()
