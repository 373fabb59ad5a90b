"""Runs the HTTP server in a thread of its own."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from otel_overthink.core.address import Address
from otel_overthink.core.config import Config
from otel_overthink.core.errors import UserError
from otel_overthink.export.snapshot import Health
from otel_overthink.store.database import Store, StoreError
from otel_overthink.store.ledger import Terms
from otel_overthink.web import probes
from otel_overthink.web.context import CONTEXT, Context


class Server:
    def __init__(self, config: Config, state_dir: Path) -> None:
        """Binds at once, so that a port in use is reported before any work is done."""
        family = socket.AF_INET6 if ":" in config.listen.host else socket.AF_INET
        try:
            self._socket = socket.create_server(config.listen, family=family)
        except OSError as error:
            raise UserError(
                f"cannot listen on {config.listen}: {error.strerror}; choose another with --listen"
            ) from None
        self.address = Address(config.listen.host, self._socket.getsockname()[1])
        self._loop = asyncio.new_event_loop()

    def start(self, store: Store, terms: Terms, health: Callable[[], Health]) -> None:
        app = web.Application(middlewares=[_unavailable_without_store])
        app[CONTEXT] = Context(store, terms, health)
        app.add_routes(probes.routes)
        # aiohttp logs the bytes of a malformed request, which may be someone's text.
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        runner = web.AppRunner(app, access_log=None)
        self._loop.run_until_complete(runner.setup())
        self._loop.run_until_complete(web.SockSite(runner, self._socket).start())
        threading.Thread(target=self._loop.run_forever, name="http", daemon=True).start()

    def close(self) -> None:
        if self._loop.is_running():
            self._loop.call_soon_threadsafe(self._loop.stop)
        else:
            self._socket.close()


def _is_our_fault(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    return not type(error).__module__.startswith("aiohttp") and not isinstance(error, ConnectionError)


@web.middleware
async def _unavailable_without_store(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError:
        raise web.HTTPServiceUnavailable(text="the store cannot be used\n", headers={"Retry-After": "5"}) from None
