"""What the page and `status` are told, as JSON."""

from bisect import bisect_left
from typing import Any

from otel_overthink.config.file import Config
from otel_overthink.count.comparison import Group, group_parts, parts_of
from otel_overthink.count.pings import advice_for, how_to_measure
from otel_overthink.count.rules import describe, rules_at
from otel_overthink.count.session import SessionState
from otel_overthink.count.trouble import TROUBLES
from otel_overthink.count.turns import request_figures
from otel_overthink.export.snapshot import Health, active_models
from otel_overthink.records import Reply
from otel_overthink.store.database import Db
from otel_overthink.store.sessions import Stored, sessions_between

Json = dict[str, Any]
TIMELINE_REPLIES = 1_500
SIZE_EDGES = [round(10 ** (step / 5)) for step in range(6, 26)]  # five to a decade, up to 100,000


def rules_view(config: Config) -> list[Json]:
    return [
        {"name": rule.name, "unit": rule.unit, "thresholds": {step.name: at for step, at in rule.thresholds.items()}}
        for rule in config.rules.values()
    ]


def active_view(db: Db, config: Config, health: Health, now: float) -> Json:
    active, omitted = active_models(db, config, now)
    active.sort(key=lambda one: one.urgency, reverse=True)  # then by level, as they came
    states = {id(one.state): one.state for one in active}
    # A session whose first request has no reply yet has no model either.
    recent = sessions_between(db, now - config.active_seconds, limit=config.max_sessions)
    listed = [*states.values(), *(state for state in recent if not state.models)]
    return {
        "sessions": [session_summary(state, config, now) for state in listed],
        "omitted": omitted,
        "ready": health.ready,
        "active_minutes": config.active_minutes,
        "sources": [
            {"agent": agent, "up": source.up, "logs": sum(source.files.values())}
            for agent, source in health.sources.items()
        ],
    }


def session_summary(state: SessionState, config: Config, now: float) -> Json:
    session, (level, urgency, level_model) = state.session, state.verdict(config.rules)
    tally, improvement = state.priced(config.prices), state.improvement(config.rules)
    return {
        "agent": session.agent,
        "id": session.id,
        "parent_id": session.parent_id,
        "project": session.project,
        "model": state.model,
        "effort": state.models[state.model].effort if state.model else "",
        "level": level.name,
        "level_model": level_model,
        "urgency": urgency.json,
        "measurement": tally.measurement,
        "how_to_measure": how_to_measure(session.agent) if tally.unmeasured_replies else None,
        "improvement": improvement and improvement._asdict(),
        "thinking_seconds": round(tally.seconds, 3),
        "money": tally.money,
        "idle_seconds": round(max(now - state.last_at, 0)),
        "muted": state.muted,
        "shares": [_model(state, name, config, now) for name in state.models],
    }


def _model(state: SessionState, name: str, config: Config, now: float) -> Json:
    model, rules = state.models[name], config.rules
    figures, (level, urgency), latest = model.figures, model.judged(rules), model.efforts.get(model.effort)
    # What made it urgent comes first, since any long session reaches the count.
    urgent = [rule for rule in rules.values() if urgency and rule.urgency(figures) == urgency]
    reached = {rule.name: rule for rule in [*rules_at(rules, figures, level), *urgent]}.values()
    return {
        "model": name,
        "level": level.name,
        "figures": {r.name: {"value": r.value(figures), "level": r.level(figures).name} for r in rules.values()},
        "figure": describe(sorted(reached, key=lambda rule: -rule.urgency(figures)), figures),
        "advice": advice_for(state.session.agent, urgency, model.effort),
        "urgency": urgency.json,
        "measurement": model.tally.measurement,
        "unmeasured_replies": model.tally.unmeasured_replies,
        "last_block": latest.sizes[-1] if latest and latest.sizes else 0,
        "hidden_blocks": model.tally.hidden_blocks,
        "open_seconds": state.open_seconds(model, now),
        "open_chars": model.open_chars,
        "never_pings": config.never_pings(state.session, name),
        "trouble": [
            {"kind": kind, "cause": cause, "what": TROUBLES[kind][0], "advice": TROUBLES[kind][1]}
            for kind, cause in model.trouble.found.items()
        ],
    }


def session_view(db: Db, state: SessionState, config: Config, now: float) -> Json:
    requests, room = [], TIMELINE_REPLIES
    for turn, replies in Stored(db).requests(state.key):
        figures, blocks = request_figures(turn, replies), [one for reply in replies[-room:] for one in _bars(reply)]
        tokens, count = figures["reasoning_tokens"], figures["blocks"]
        requests.append(figures | {"tokens": tokens, "block_count": count, "blocks": blocks})
        if (room := max(room - len(replies), 0)) == 0 or len(requests) == TIMELINE_REPLIES:
            break
    left_out = max(state.tally.replies - TIMELINE_REPLIES + room, 0)
    return session_summary(state, config, now) | {"requests": requests[::-1], "replies_left_out": left_out}


def _bars(reply: Reply) -> list[Json]:
    readable: list[Json] = [{"model": reply.model, "chars": block.chars} for block in reply.blocks if block.chars]
    return readable or ([{"model": reply.model, "tokens": reply.tokens}] if reply.tokens else [])


def models_view(db: Db, config: Config) -> Json:
    """`ranking` is `models` with each model's dated releases as one."""
    found: Json = {"edges": SIZE_EDGES}
    for name, dated in (("models", True), ("ranking", False)):
        groups = group_parts(parts_of(sessions_between(db)), ["model"], config.prices, dated=dated)
        found[name] = [group.as_json() | {"histogram": _histogram(group)} for group in groups]
    return found


def _histogram(group: Group) -> list[int]:
    histogram = [0] * len(SIZE_EDGES)
    for size, blocks in group.sizes.items():
        histogram[min(bisect_left(SIZE_EDGES, size), len(SIZE_EDGES) - 1)] += blocks
    return histogram
