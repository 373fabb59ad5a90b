"""What the add-ons inside agents report, and the warnings that they get back.

A report can raise a level, but only the log adds to the counts.
"""

import asyncio
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec.structs import replace

from otel_overthink.agents.fields import Count, session_of
from otel_overthink.agents.registry import AGENTS
from otel_overthink.count.pings import Ping
from otel_overthink.count.rules import Urgency
from otel_overthink.names import aliased_model, label
from otel_overthink.records import session_key
from otel_overthink.status import describe_session
from otel_overthink.store.database import StoreError
from otel_overthink.store.sessions import Stored, sessions_between
from otel_overthink.store.writer import Writer
from otel_overthink.web.request import CONTEXT, read_json, refuse_browsers
from otel_overthink.web.views import Json, session_summary

routes = web.RouteTableDef()
RECENT_SECONDS = 600
MAX_SESSIONS = 200
_in_order = ThreadPoolExecutor(1)  # a request's end must not overtake its start
_followed: dict[int, asyncio.Task[None]] = {}  # by session
_taken: dict[int, float] = {}  # by session, the time of the latest ping that a hook was given


class Progress(msgspec.Struct):
    agent: str
    session: Annotated[str, msgspec.Meta(min_length=1)]
    model: str  # empty to ask for warnings only
    chars: Count
    open: bool = True
    seconds: Annotated[float, msgspec.Meta(ge=0, le=86_400)] = 0
    folder: str = ""
    effort: str = ""
    parent: str = ""
    # For a hook, which cannot report again or remember: the agent's process, and whether to give each ping once.
    pid: Count = 0
    take: bool = False


@routes.post("/api/progress")
async def progress(request: web.Request) -> web.Response:
    refuse_browsers(request)
    writer, report = request.app[CONTEXT].writer, await read_json(request, Progress)
    if report.agent not in (names := [agent.name for agent in AGENTS]):
        raise web.HTTPBadRequest(text=f"agent must be one of {', '.join(names)}\n")
    if report.model:
        key = session_key(report.agent, label(report.session))
        if earlier := _followed.pop(key, None):
            earlier.cancel()
        # Another machine's process cannot be looked at, and on Windows the look would end it.
        local = request.remote in ("127.0.0.1", "::1") and sys.platform != "win32"
        if report.open and report.pid and local and len(_followed) < MAX_SESSIONS:
            _followed[key] = asyncio.create_task(_follow(writer, report, key))
        await asyncio.wrap_future(_in_order.submit(_count, writer, report))
    return web.json_response(await asyncio.to_thread(_warnings, writer, report))


def _count(writer: Writer, report: Progress) -> None:
    model = aliased_model(label(report.model), writer.config.aliases)
    session = session_of(report.agent, report.session, report.folder, parent=report.parent)
    with writer.counting(now := time.time()) as (engine, _):
        engine.streaming(session, model, report.chars, now - report.seconds if report.open else 0, label(report.effort))


async def _follow(writer: Writer, report: Progress, key: int) -> None:
    """Reports in a hook's place while its agent lives. It counts its own ticks, so that sleep adds nothing."""
    while report.open:
        await asyncio.sleep(1)
        report = replace(report, seconds=report.seconds + 1, open=_lives(report.pid) and report.seconds < 3600)
        with suppress(StoreError):
            await asyncio.wrap_future(_in_order.submit(_count, writer, report))
    del _followed[key]


def _lives(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # sends nothing
    except OSError:
        return False
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        return not stat.read().rpartition(b") ")[2].startswith(b"Z")  # dead, though its parent has not yet asked
    return True


def _warnings(writer: Writer, report: Progress) -> Json:
    """Those of the session and of its sub-agents, whatever caused them."""
    config, now, own_id = writer.config, time.time(), label(report.session)
    least, key = config.min_urgency or Urgency.normal, session_key(report.agent, own_id)
    with writer.store.read() as db:
        state = Stored(db).session(key)
        recent = list(sessions_between(db, now - RECENT_SECONDS, limit=MAX_SESSIONS))
    family, ids = [state] if state else [], [own_id]
    for parent in ids:  # which grows
        children = [one for one in recent if (one.session.agent, one.session.parent_id) == (report.agent, parent)]
        unseen = [one for one in children if one.session.id not in ids]
        family += unseen
        ids += [one.session.id for one in unseen]
    since = max(now - RECENT_SECONDS, _taken.get(key, 0) if report.take else 0)
    found = (model.last_ping for one in family for model in one.models.values())
    pings = sorted((ping for ping in found if ping and ping.at > since and ping.urgency >= least), key=lambda p: p.at)
    if report.take and pings:
        _taken[key] = pings[-1].at
    urgent = [
        (urgency, one) for one in family if not one.muted and (urgency := one.verdict(config.rules).urgency) >= least
    ]
    worst = max(urgent, key=lambda pair: pair[0])[1] if urgent else None
    model = state.models.get(aliased_model(label(report.model), config.aliases)) if state else None
    return {
        "level": model.level.name if model else "ok",
        "urgency": model.urgency.json if model else None,
        "ping": _shown(pings[-1]) if pings else None,
        "pings": [_shown(ping) for ping in pings],
        "line": worst and f"overthink: {describe_session(session_summary(worst, config, now))}",
    }


def _shown(ping: Ping) -> Json:
    return {"kind": ping.kind, "urgency": ping.urgency.name, "at": ping.at, "text": ping.text}
