"""What the page and `status` are told, as JSON."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any

from otel_overthink.core.comparison import compare, worst_first
from otel_overthink.core.config import Config
from otel_overthink.core.records import session_key
from otel_overthink.core.rules import Level, advice_for, rules_at
from otel_overthink.core.tally import Tally
from otel_overthink.core.trouble import TROUBLES
from otel_overthink.export.snapshot import Health, active_shares
from otel_overthink.store.database import Db
from otel_overthink.store.state import SessionState, latest_replies, sessions_between

Json = dict[str, Any]
TIMELINE_REPLIES = 1_500
SIZE_EDGES = [round(10 ** (step / 5)) for step in range(6, 26)]  # five to a decade, up to 100,000


def rules_view(config: Config) -> list[Json]:
    return [
        {"name": rule.name, "unit": rule.unit, "thresholds": {step.name: at for step, at in rule.thresholds.items()}}
        for rule in config.rules.values()
    ]


def active_view(db: Db, config: Config, health: Health, now: float) -> Json:
    shares, omitted = active_shares(db, config, now)
    states = {id(share.state): share.state for share in shares}
    return {
        "sessions": [_session(state, config, now) for state in states.values()],
        "omitted": omitted,
        "ready": health.ready,
        "active_minutes": config.active_minutes,
        "sources": [
            {"agent": agent, "up": source.up, "logs": sum(source.files.values())}
            for agent, source in health.sources.items()
        ],
    }


def _session(state: SessionState, config: Config, now: float) -> Json:
    session = state.tally.session
    return {
        "agent": session.agent,
        "id": session.id,
        "parent_id": session.parent_id,
        "project": session.project,
        "model": state.model,
        "effort": state.effort,
        "level": max((state.level(model, config.rules) for model in state.standings), default=Level.ok).name,
        "idle_seconds": round(max(now - state.last_at, 0)),
        "muted": state.muted,
        "shares": [_share(state, model, config, now) for model in state.standings],
    }


def _share(state: SessionState, model: str, config: Config, now: float) -> Json:
    share, standing, level = state.tally.shares[model], state.standings[model], state.level(model, config.rules)
    reached = rules_at(config.rules, share, level)
    return {
        "model": model,
        "level": level.name,
        "figures": {name: {"value": r.value(share), "level": r.level(share).name} for name, r in config.rules.items()},
        "figure": "; ".join(rule.describe(share, level) for rule in reached),
        "advice": advice_for(reached) if level else "",
        "last_block": share.last_block,
        "hidden_blocks": share.hidden_blocks,
        "open_seconds": state.open_seconds(model, now),
        "open_chars": standing.open_chars,
        "never_pings": config.never_pings(state.tally.session, model),
        "trouble": [
            {"kind": kind, "cause": cause, "what": TROUBLES[kind][0], "advice": TROUBLES[kind][1]}
            for kind, cause in standing.watch.found.items()
        ],
    }


def session_view(db: Db, state: SessionState, config: Config, now: float) -> Json:
    session = state.tally.session
    latest = latest_replies(db, session_key(session.agent, session.id), TIMELINE_REPLIES)
    requests: dict[int, Json] = {}
    for turn, reply in latest:
        request = requests.setdefault(turn, {"start": reply.start, "blocks": [], "tokens": 0, "tool_calls": 0})
        request["seconds"] = max(reply.end - request["start"], 0)
        request["tokens"] += reply.tokens
        request["tool_calls"] += len(reply.tools)
        request["blocks"] += [{"model": reply.model, "chars": block.chars} for block in reply.blocks if block.chars]
        if reply.tokens and not reply.chars:
            request["blocks"].append({"model": reply.model, "tokens": reply.tokens})
    left_out = max(state.tally.total("replies") - len(latest), 0)
    return _session(state, config, now) | {"requests": list(requests.values()), "replies_left_out": left_out}


def models_view(db: Db) -> Json:
    tallies: defaultdict[str, list[Tally]] = defaultdict(list)
    for state in sessions_between(db, 0, float("inf")):
        if state.tally.total("tokens") or state.tally.total("hidden_blocks"):
            tallies[state.tally.main_model or ""].append(state.tally)
    sizes: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for model, chars, blocks in db.execute("SELECT model, chars, blocks FROM block_sizes"):
        sizes[model][chars] += blocks
    models = [{"model": model} | compare(own) | _distribution(sizes[model]) for model, own in tallies.items()]
    return {"models": sorted(models, key=worst_first), "edges": SIZE_EDGES}


def _distribution(sizes: Counter[int]) -> Json:
    ordered, histogram = sorted(sizes), [0] * len(SIZE_EDGES)
    ranks = list(accumulate(sizes[size] for size in ordered))
    for size, blocks in sizes.items():
        histogram[min(bisect_left(SIZE_EDGES, size), len(SIZE_EDGES) - 1)] += blocks
    return {"histogram": histogram} | {
        f"block_p{percent}": ordered[bisect_left(ranks, ranks[-1] * percent / 100)] if ranks else None
        for percent in (50, 95, 99)
    }
