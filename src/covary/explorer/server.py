"""The browser's host for the explorer: a web server on the loopback interface."""

import asyncio
import errno
import logging
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl

from websockets.asyncio.server import ServerConnection
from websockets.asyncio.server import serve as listen
from websockets.exceptions import ConnectionClosed, InvalidMessage
from websockets.http11 import Request, Response

from covary.errors import CovaryError
from covary.explorer import assets
from covary.explorer.access import Access, earlier_ports
from covary.explorer.dataset import MOST_BYTES
from covary.explorer.events import Event
from covary.explorer.state import ExplorerState, as_json, step

LOOPBACK = "127.0.0.1"
_LONGEST_EVENT = 3 * MOST_BYTES  # a model and then its table, in base64
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def bind(port: int) -> socket.socket:
    """A socket on this port of the loopback interface.

    For 0 it is on any free port, but on an earlier run's if it can be, where pages may be waiting.
    """
    for earlier in [] if port else earlier_ports():
        with suppress(OSError):
            return socket.create_server((LOOPBACK, earlier))
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = "another program has it" if error.errno == errno.EADDRINUSE else "it is not allowed"
        raise CovaryError(
            f"Cannot use port {port}: {cause}. Choose another with --port, or leave that out to "
            "take any that is free."
        ) from None


def serve(first: ExplorerState, listener: socket.socket, ready: Callable[[str], None]) -> None:
    """Call ``ready`` with the page's address, and serve until interrupted."""
    port = listener.getsockname()[1]
    hosts = [f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")]
    access = Access(port)
    source = first.dataset.title if first.shown == "data" else None

    async def answer_events(connection: ServerConnection) -> None:
        state = first  # each page has its own
        greeting = {"greeting": {"token": access.token, "key": access.key, "source": source}}
        with suppress(ConnectionClosed):
            async for text in connection:
                state, scene = step(state, Event.read(text))
                await connection.send(as_json(scene | greeting))
                greeting = {}

    async def run() -> None:
        # An exit that is raised in the middle of a task can leave the server waiting for it.
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopped.set))
        async with listen(
            answer_events,
            sock=listener,
            process_request=partial(_respond, hosts=hosts, access=access),
            max_size=_LONGEST_EVENT,
            compression=None,
            ping_interval=None,
            close_timeout=0.5,
            open_timeout=2,
            logger=_logger(),
        ):
            ready(f"http://{hosts[0]}/?token={access.token}")
            await stopped.wait()

    asyncio.run(run())


def _respond(
    connection: ServerConnection, request: Request, hosts: list[str], access: Access
) -> Response | None:
    """A file or a refusal, or None to let the owner's WebSocket through."""
    host, origin = (request.headers.get_all(name) for name in ("Host", "Origin"))
    path, _, query = request.path.partition("?")
    name, fields = path.removeprefix("/") or "index.html", dict(parse_qsl(query))
    admitted = access.admits(fields.get("token", ""))
    # Another site's page sends its own origin, or its own host if its name was pointed here.
    own_page = len(host) == 1 and host[0] in hosts and origin in ([], [f"http://{host[0]}"])
    if not own_page or (name == "events" and not (origin and admitted)):
        return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that covary printed.\n")
    if name == "events":
        return None
    if name == "proofs":
        return connection.respond(HTTPStatus.OK, access.proofs(fields.get("challenge", "")))
    if name not in assets.static():
        return connection.respond(HTTPStatus.NOT_FOUND, "The explorer has no such file.\n")
    # The files hold no data. A refused page still loads, to try its key or else explain.
    status = HTTPStatus.OK if admitted or name != "index.html" else HTTPStatus.FORBIDDEN
    response = connection.respond(status, assets.static()[name])
    del response.headers["Content-Type"]
    response.headers["Content-Type"] = f"{assets.TYPES[name.rpartition('.')[2]]}; charset=utf-8"
    response.headers.update(_HEADERS)
    return response


def _logger() -> logging.Logger:
    """Reports faults, but not the spare connections that browsers open and never use."""
    logger = logging.Logger("explorer", logging.ERROR)
    logger.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], InvalidMessage)))
    return logger
