"""The live page: its files, and the JSON that it polls."""

import asyncio
import time
from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath

import msgspec
import orjson
from aiohttp import web

from otel_overthink.core.records import session_key
from otel_overthink.store.database import Db
from otel_overthink.store.ledger import counting
from otel_overthink.store.state import SessionState, load_session
from otel_overthink.web import views
from otel_overthink.web.context import CONTEXT, read_json

routes = web.RouteTableDef()
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {file.name: file for file in files(__package__).joinpath("page").iterdir()}


class Mute(msgspec.Struct):
    agent: str
    id: str
    muted: bool


@routes.get("/")
@routes.get("/page/{name}")
async def page(request: web.Request) -> web.Response:
    if not (file := _FILES.get(request.match_info.get("name", "index.html"))):
        raise web.HTTPNotFound
    return web.Response(body=file.read_bytes(), content_type=_TYPES.get(PurePath(file.name).suffix), charset="utf-8")


@routes.get("/api/sessions")
async def sessions(request: web.Request) -> web.Response:
    _, terms, health = request.app[CONTEXT]
    return await _view(request, lambda db: views.active_view(db, terms.config, health(), time.time()))


@routes.get("/api/session")
async def session(request: web.Request) -> web.Response:
    config, agent, own_id = request.app[CONTEXT].terms.config, request.query.get("agent"), request.query.get("id")
    return await _view(request, lambda db: views.session_view(db, _find(db, agent, own_id), config, time.time()))


@routes.get("/api/models")
async def models(request: web.Request) -> web.Response:
    return await _view(request, views.models_view)


@routes.post("/api/mute")
async def mute(request: web.Request) -> web.Response:
    store, terms, _ = request.app[CONTEXT]
    wish = await read_json(request, Mute)

    def apply() -> None:
        with counting(store, terms, time.time()) as ledger:
            ledger.account(_find(ledger.db, wish.agent, wish.id).tally.session).mute(wish.muted)

    await asyncio.to_thread(apply)
    return web.json_response({"muted": wish.muted})


def _find(db: Db, agent: str | None, own_id: str | None) -> SessionState:
    if state := load_session(db, session_key(agent or "", own_id or "")):
        return state
    raise web.HTTPNotFound(text="no such session in the store\n")


async def _view(request: web.Request, view: Callable[[Db], views.Json]) -> web.Response:
    store, terms, _ = request.app[CONTEXT]

    def render() -> bytes:
        with store.read() as db:
            return orjson.dumps(view(db) | {"rules": views.rules_view(terms.config)})

    return web.Response(body=await asyncio.to_thread(render), content_type="application/json")
