"""What every route can reach."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import msgspec
from aiohttp import web

from otel_overthink.export.snapshot import Health
from otel_overthink.store.writer import Writer


class Context(NamedTuple):
    writer: Writer
    health: Callable[[], Health]


CONTEXT = web.AppKey("context", Context)
MAX_JSON_BYTES = 16 << 10
T = TypeVar("T")


async def read_json(request: web.Request, shape: type[T]) -> T:
    # A page on another site cannot send this type without asking first.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="the body must be application/json\n")
    try:
        return msgspec.json.decode(await request.read(), type=shape)
    except (ValueError, RecursionError, msgspec.DecodeError, web.RequestPayloadError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from None
