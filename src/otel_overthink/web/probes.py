"""The two routes that are open to any client."""

import asyncio
import time

from aiohttp import web

from otel_overthink.export import prometheus
from otel_overthink.export.snapshot import take_snapshot
from otel_overthink.web.context import CONTEXT

routes = web.RouteTableDef()
OPEN_PATHS = ("/metrics", "/-/ready")


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    store, terms, health = request.app[CONTEXT]
    body = await asyncio.to_thread(lambda: prometheus.render(take_snapshot(store, terms.config, health(), time.time())))
    return web.Response(body=body, headers={"Content-Type": prometheus.CONTENT_TYPE})


@routes.get("/-/ready")
async def ready(request: web.Request) -> web.Response:
    if request.app[CONTEXT].health().ready:
        return web.Response(text="ready\n")
    return web.Response(status=503, text="reading history\n")
