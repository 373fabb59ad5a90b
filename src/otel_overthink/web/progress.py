"""Takes the length of a block that is still streaming. It raises levels, but only the log adds to the counts."""

import asyncio
import time
from typing import Annotated

import msgspec
from aiohttp import web

from otel_overthink.agents import AGENTS
from otel_overthink.agents.fields import Count, session_of
from otel_overthink.core.names import aliased_model, label
from otel_overthink.store.ledger import counting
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
    store, terms, _ = request.app[CONTEXT]
    report = await read_json(request, Progress)
    if report.agent not in (names := [agent.name for agent in AGENTS]):
        raise web.HTTPBadRequest(text=f"agent must be one of {', '.join(names)}\n")

    def apply() -> dict[str, object]:
        now, model = time.time(), aliased_model(label(report.model), terms.config.aliases)
        with counting(store, terms, now) as ledger:
            account = ledger.account(session_of(report.agent, report.session, report.folder))
            standing = account.streaming(model, report.chars, now - report.seconds if report.open else 0)
        # The latest ping, whatever caused it, so that the agent can show the wide ones too.
        ping = standing.last_ping
        return {
            "level": standing.level.name,
            "ping": ping and {"kind": ping.kind, "at": ping.at, "text": f"{ping.model}: {ping.figure}. {ping.advice}"},
        }

    return web.json_response(await asyncio.to_thread(apply))
