"""Takes the length of a block that is still streaming. It raises levels, but only the log adds to the counts."""

import asyncio
import time
from typing import Annotated

import msgspec
from aiohttp import web

from otel_overthink.agents import AGENTS
from otel_overthink.agents.fields import Count, session_of
from otel_overthink.names import aliased_model, label
from otel_overthink.web.context import CONTEXT, read_json
from otel_overthink.web.guard import refuse_browsers

routes = web.RouteTableDef()


class Progress(msgspec.Struct):
    agent: str
    session: Annotated[str, msgspec.Meta(min_length=1)]
    model: str
    chars: Count
    open: bool = True
    seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 0
    folder: str = ""


@routes.post("/api/progress")
async def progress(request: web.Request) -> web.Response:
    refuse_browsers(request)
    writer = request.app[CONTEXT].writer
    report = await read_json(request, Progress)
    if report.agent not in (names := [agent.name for agent in AGENTS]):
        raise web.HTTPBadRequest(text=f"agent must be one of {', '.join(names)}\n")

    def apply() -> dict[str, object]:
        now, model = time.time(), aliased_model(label(report.model), writer.config.aliases)
        with writer.counting(now) as (engine, _):
            session = session_of(report.agent, report.session, report.folder)
            state = engine.streaming(session, model, report.chars, now - report.seconds if report.open else 0)
        # The latest ping, whatever caused it, so that the agent can show the wide ones too.
        ping = state.last_ping
        return {
            "level": state.level.name,
            "ping": ping and {"kind": ping.kind, "at": ping.at, "text": f"{ping.model}: {ping.figure}. {ping.advice}"},
        }

    return web.json_response(await asyncio.to_thread(apply))
