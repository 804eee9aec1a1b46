"""The server's guards: loopback, a token, and no requests from other sites."""

import asyncio
import logging
import re
import secrets
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from visionstruct.errors import OptionError, VisionStructError
from visionstruct.learning.editor import Conflict

LOOPBACK = "127.0.0.1"
FIRST_PORT, PORTS = 8765, 20  # reusing a port lets a page find its unsent edits
_OWN_NAMES = (LOOPBACK, "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A report has scripts of its own, so it is sandboxed. That makes its own files cross-origin, and
# withholds the cookie from them, so their path holds a second token, which can read nothing else.
READ_ONLY = "/r/"
_READ_ONLY_HEADERS = _HEADERS | {
    "Content-Security-Policy": "sandbox allow-scripts allow-modals allow-downloads",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "cross-origin",
}


class Address(NamedTuple):
    port: int | None  # None: the first that is free
    host: str = LOOPBACK
    token: str | None = None  # None: a new one
    proxy_host: str | None = None  # the host name of a proxy in front of the server


class Guard:
    """Refuses requests that lack the token, or that come from another site.

    The token comes in the URL, in a cookie that the first page sets, or as a bearer token.
    """

    def __init__(
        self, app: ASGIApp, token: str, port: int, address: Address, read_token: str | None
    ) -> None:
        self.read_token = read_token
        self.app, self.token, self.cookie = app, token, f"visionstruct-{port}"
        self.local = address.host in _OWN_NAMES
        self.proxy = (
            address.proxy_host and urlsplit(f"//{address.proxy_host.split('//')[-1]}").hostname
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        shared = scope["path"].startswith(READ_ONLY)

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in (_READ_ONLY_HEADERS if shared else _HEADERS).items():
                    headers.setdefault(name, value)
                if not refusal and request.url.path == "/":
                    cookie = f"{self.cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict"
                    headers.append("Set-Cookie", cookie)
            await send(message)

        refusal = self._refusal(request, shared)
        try:
            await (refusal or self.app)(scope, receive, marked)
        except asyncio.CancelledError:  # Ctrl-C, while a client was still sending
            await failure(503, "the server is stopping")(scope, receive, marked)

    def _refusal(self, request: Request, shared: bool) -> Response | None:
        host, name = request.headers.get("host", ""), None
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname
        proxied = bool(name) and name == self.proxy
        if self.local and not (proxied or name in _OWN_NAMES):  # DNS rebinding
            return failure(403, "the Host header does not name this machine; see --proxy-host")
        origins = [f"http://{host}", *[f"https://{host}"] * proxied]
        if request.headers.get("origin", origins[0]) not in origins:
            return failure(403, "the request comes from another site")
        token, offered = (
            self.token,
            [
                request.query_params.get("token", ""),
                request.cookies.get(self.cookie, ""),
                re.sub(r"(?i)^bearer +", "", request.headers.get("authorization", "")),
            ],
        )
        if shared and self.read_token:
            token, offered = self.read_token, [request.scope["path"].split("/")[2]]
        if not any(secrets.compare_digest(one.encode(), token.encode()) for one in offered):
            return failure(
                401, "the token is missing or wrong; use the URL that the command printed"
            )
        return None


def failure(status: int, cause: str) -> Response:
    return JSONResponse({"error": cause.encode(errors="replace").decode()}, status)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the request is over {limit / 1e6:g} MB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


def _explained(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.status_code, error.detail)
    if isinstance(error, OSError):
        return failure(507, f"{error.filename}: {error.strerror}")
    return failure(409 if isinstance(error, Conflict) else 400, str(error))


def run_server(
    routes: Sequence[BaseRoute],
    announce: Callable[[str], None],
    address: Address,
    read_token: str | None = None,
) -> None:
    """Serve until Ctrl-C. `announce` is given the URL as soon as that takes requests."""
    host, token = address.host, address.token or secrets.token_urlsafe(24)
    handlers = dict.fromkeys(
        (HTTPException, ClientDisconnect, OSError, VisionStructError), _explained
    )
    app = Starlette(routes=routes, exception_handlers=handlers)  # type: ignore[arg-type]
    with _listener(host, address.port) as listener, suppress(KeyboardInterrupt):
        port = listener.getsockname()[1]
        guarded = Guard(app, token, port, address, read_token)
        config = uvicorn.Config(
            guarded, ws="none", lifespan="off", log_level="error", timeout_graceful_shutdown=2
        )
        logging.getLogger("uvicorn.error").addFilter(lambda line: "graceful" not in str(line.msg))
        announce(f"http://{f'[{host}]' if ':' in host else host}:{port}/?token={token}")
        uvicorn.Server(config).run([listener])


def _listener(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for number in range(FIRST_PORT, FIRST_PORT + PORTS) if port is None else [port]:
        try:
            listener = socket.create_server((host, number), family=family)
        except (OSError, OverflowError) as error:
            cause = error
        else:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise OptionError(f"cannot listen on {host}:{number}: {cause}; give another --port")
