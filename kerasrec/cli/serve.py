"""`kerasrec serve`."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import kerasrec
from kerasrec.cli.flags import Flags
from kerasrec.cli.recommend import RecommenderOptions, read_catalogue
from kerasrec.cli.shared import Backend, numbers, start_backend
from kerasrec.errors import KerasrecError
from kerasrec.reading.options import ReadOptions
from kerasrec.settings import Checked, option


@dataclass(frozen=True)
class Options(Checked):
    split: str = option("", "With several models, as in --model=A,B: their shares of the readers, such as 90,10.")
    host: str = option("127.0.0.1", "The address to listen on. Any but loopback needs a token.")
    port: int = option(8000, "The port. 0 takes a free one.", 0, 65535)
    token_file: str = option("", "A file with the token that clients must send. The default is KERASREC_TOKEN, if set.")
    store: str = option("kerasrec.sqlite", "Where what is posted is kept: a file, or postgresql://USER@HOST/DATABASE.")
    keep_days: float | None = option(None, "Delete events after this many days. The default is never.", 0.001, 36_500)


OPTIONS = (RecommenderOptions, Options, Backend, ReadOptions)


def run(flags: Flags) -> None:
    try:
        import uvicorn

        from kerasrec.serving.app import create_app
    except ModuleNotFoundError as error:
        raise KerasrecError(f'Serving needs {error.name}. Install it with: pip install "kerasrec[serve]"') from error
    from kerasrec.reading.loading import modified
    from kerasrec.serving.experiments import Split
    from kerasrec.serving.guard import bind
    from kerasrec.serving.service import Service
    from kerasrec.store.store import Store

    options, catalogue = flags.read(Options), flags.read(RecommenderOptions)
    token, split = _token(options.token_file), Split(_models(catalogue.model), numbers(options.split, "split"))
    settings = {name: x for name, x in flags.given(RecommenderOptions).items() if name not in ("model", "articles")}
    with ExitStack() as stack:
        # Everything that can be refused quickly comes before the models, which take seconds.
        socket = stack.enter_context(bind(options.host, options.port, token))
        articles, written = read_catalogue(flags), modified(catalogue.articles)
        stack.enter_context(_leaving_on_sigterm())
        store = stack.enter_context(Store(options.store))
        start_backend(flags.read(Backend))
        open_model = partial(kerasrec.Recommender, **settings)
        service = stack.enter_context(Service(store, split, articles, open_model, written, options.keep_days))
        app = create_app(service, token, flags.read(ReadOptions).timezone)
        # A commit gives up the interpreter dozens of times, and would wait up to 5 ms for it each time.
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.0005)
        socket.listen()
        host, port = socket.getsockname()[:2]
        logging.getLogger("kerasrec").info(
            f"Serving {' and '.join(service.names)} with {len(service.recommenders[0]):,} articles at "
            f"http://{f'[{host}]' if ':' in host else host}:{port}/ and keeping what is posted in {store.name}"
        )
        config = uvicorn.Config(
            app, log_config=None, log_level="warning", access_log=False, timeout_graceful_shutdown=10
        )
        uvicorn.Server(config).run([socket])


@contextmanager
def _leaving_on_sigterm() -> Iterator[None]:
    """Uvicorn finishes its requests and then raises the signal again, which would leave the store open."""
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _models(given: str) -> list[str]:
    """A file's name may hold a comma too."""
    return [given] if os.path.lexists(given) else [name.strip() for name in given.split(",")]


def _token(file: str) -> str | None:
    """Never a flag's value, which every user of the machine could read in the list of processes."""
    try:
        text = Path(file).expanduser().read_text("utf-8", "replace") if file else os.environ.get("KERASREC_TOKEN")
    except OSError as error:
        raise KerasrecError(f"Cannot read {file}: {error.strerror}.") from error
    return None if text is None else text.strip()
