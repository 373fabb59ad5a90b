"""What every route can reach."""

from collections.abc import Callable
from typing import NamedTuple

from aiohttp import web

from otel_overthink.export.snapshot import Health
from otel_overthink.store.database import Store
from otel_overthink.store.ledger import Terms


class Context(NamedTuple):
    store: Store
    terms: Terms
    health: Callable[[], Health]


CONTEXT = web.AppKey("context", Context)
