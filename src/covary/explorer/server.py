"""The browser's host for the explorer: a web server on the loopback interface."""

import asyncio
import errno
import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from websockets.asyncio.server import ServerConnection
from websockets.asyncio.server import serve as listen
from websockets.exceptions import ConnectionClosed, InvalidMessage
from websockets.http11 import Request, Response

from covary.errors import CovaryError
from covary.explorer import assets
from covary.explorer.events import Event
from covary.explorer.state import ExplorerState, as_json, step

LOOPBACK = "127.0.0.1"
_LONGEST_EVENT = 4096
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def bind(port: int) -> socket.socket:
    """A socket on this port of the loopback interface, or for 0 on any that is free."""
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

    async def answer_events(connection: ServerConnection) -> None:
        state = first  # each page has its own
        with suppress(ConnectionClosed):
            async for text in connection:
                state, scene = step(state, Event.read(text))
                await connection.send(as_json(scene))

    async def run() -> None:
        async with listen(
            answer_events,
            sock=listener,
            process_request=lambda connection, request: _respond(connection, request, hosts),
            max_size=_LONGEST_EVENT,
            compression=None,
            ping_interval=None,
            close_timeout=0.5,
            open_timeout=2,
            logger=_logger(),
        ) as server:
            ready(f"http://{hosts[0]}/")
            await server.serve_forever()

    asyncio.run(run())


def _respond(connection: ServerConnection, request: Request, hosts: list[str]) -> Response | None:
    """A file or a refusal, or None to let the page's own WebSocket through."""
    host, origin = (request.headers.get_all(name) for name in ("Host", "Origin"))
    name = request.path.partition("?")[0].removeprefix("/") or "index.html"
    # Another site's page sends its own origin, or its own host if its name was pointed here.
    own_host = len(host) == 1 and host[0] in hosts
    if not own_host or (origin != [f"http://{host[0]}"] and (origin or name == "events")):
        return connection.respond(HTTPStatus.FORBIDDEN, f"Open http://{hosts[0]}/ itself.\n")
    if name == "events":
        return None
    if name not in assets.static():
        return connection.respond(HTTPStatus.NOT_FOUND, "The explorer has no such file.\n")
    response = connection.respond(HTTPStatus.OK, assets.static()[name])
    del response.headers["Content-Type"]
    response.headers["Content-Type"] = f"{assets.TYPES[name.rpartition('.')[2]]}; charset=utf-8"
    response.headers.update(_HEADERS)
    return response


def _logger() -> logging.Logger:
    """Reports faults, but not the spare connections that browsers open and never use."""
    logger = logging.Logger("explorer", logging.ERROR)
    logger.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], InvalidMessage)))
    return logger
