"""Who may reach the server, and with how much."""

import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kerasrec.errors import KerasrecError

MOST_BYTES = 4 * 2**20
SHORTEST_TOKEN = 16
PUBLIC_PATHS = ("/", "/health", "/openapi.json")
"""What needs no token: none of them shows an article or a reader."""


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def check_token(token: str) -> None:
    if len(token) < SHORTEST_TOKEN or not all("!" <= character <= "~" for character in token):
        raise KerasrecError(
            f"A token needs at least {SHORTEST_TOKEN} ASCII characters and no spaces. `openssl rand -hex 16` makes one."
        )


def bind(host: str, port: int, token: str | None) -> socket.socket:
    """A socket on the address, which is not listening yet. Only loopback may go without a token."""
    if token is not None:
        check_token(token)
    elif not is_loopback(host):
        raise KerasrecError(
            f"Other machines could reach {host!r}, so it needs a token. Set KERASREC_TOKEN or give --token_file."
        )
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        bound = socket.socket(family, kind, protocol)  # asyncio turns Nagle's delay off only if the protocol is named
        try:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(address)
        except OSError:
            bound.close()
            raise
    except (OSError, UnicodeError) as error:
        raise KerasrecError(f"Cannot listen on {host}, port {port}: {error}.") from error
    return bound


class Guard:
    """ASGI middleware that turns a request away before any of it is parsed.

    Without a token, the danger is a web page in the operator's own browser. It can post to loopback, or have its own
    name resolve there and read the answers too. The first shows in `Origin`, the second in `Host`.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        refusal, body, more = self._refusal(scope), bytearray(), True
        while more and not refusal:
            message = await receive()
            if message["type"] == "http.disconnect":
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > MOST_BYTES:  # counted here, since a chunked request names no length
                refusal = 413, f"A request may hold up to {MOST_BYTES:,} bytes. Send it in parts."
        if refusal:
            status, detail = refusal
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return await JSONResponse({"detail": detail}, status, challenge)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        if self._token is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            valid = scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), self._token.encode())
            if not valid and scope["path"] not in PUBLIC_PATHS:
                return 401, "Send the server's token in the header `Authorization: Bearer TOKEN`."
        else:
            host = headers.get("host", "")
            # The peer is checked too, for an app that somebody runs on another address with their own ASGI server.
            if not (is_loopback(_hostname(host)) and is_loopback((scope.get("client") or ["localhost"])[0])):
                return 403, "Without a token, the server answers only on localhost. Set KERASREC_TOKEN."
            if headers.get("origin", f"http://{host}") != f"http://{host}":
                return 403, "Without a token, the server answers no other site's pages."
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if scope["method"] == "POST" and media_type != "application/json":
            return 415, "Send JSON, with the header `Content-Type: application/json`."
        return None


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None
