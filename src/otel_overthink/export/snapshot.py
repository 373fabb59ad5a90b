"""Every metric's value at one moment. Prometheus text and OTLP are two renderings of it."""

import heapq
from collections import defaultdict
from typing import NamedTuple, get_args

from otel_overthink import __version__, metrics
from otel_overthink.config.file import Config
from otel_overthink.count.phases import BREACHES
from otel_overthink.count.rules import Level, Urgency
from otel_overthink.count.session import SessionState
from otel_overthink.metrics import CATALOGUE, Labels, Metric
from otel_overthink.records import SkipReason
from otel_overthink.store import outbox
from otel_overthink.store.database import Db, Store, get_meta
from otel_overthink.store.sessions import sessions_between
from otel_overthink.store.totals import read_totals, stored_edges

# In a flood of sessions, only the newest are ranked.
MAX_RANKED_SESSIONS = 5_000


class Source(NamedTuple):
    """The health of one agent's logs."""

    up: bool
    files: dict[str, int]  # by state


class Health(NamedTuple):
    """What only the running collector knows."""

    ready: bool = False
    read_bytes: int = 0
    sources: dict[str, Source] = {}


class Histogram(NamedTuple):
    buckets: list[int]  # not cumulative; the last has no upper edge
    total: float


class Snapshot(NamedTuple):
    """The values, and the histogram with its edges."""

    at: float
    since: float
    values: dict[Metric, dict[Labels, float]]
    edges: list[int]
    histograms: dict[Labels, Histogram]


class ActiveModel(NamedTuple):
    level: Level
    urgency: Urgency
    state: SessionState
    model: str


def active_models(db: Db, config: Config, now: float) -> tuple[list[ActiveModel], int]:
    """Worst first, up to the cap, and the number that it left out."""
    window = (now - config.active_seconds, now + config.active_seconds)
    active = [
        ActiveModel(*model.judged(config.rules), state, name)
        for state in sessions_between(db, *window, limit=MAX_RANKED_SESSIONS)
        for name, model in state.models.items()
    ]
    kept = heapq.nlargest(config.max_sessions, active, key=lambda one: (one.level, one.urgency, one.state.last_at))
    sessions = db.execute("SELECT count(*) FROM sessions WHERE last_at BETWEEN ? AND ?", window).fetchone()[0]
    return kept, len(active) - len(kept) + max(sessions - MAX_RANKED_SESSIONS, 0)


def take_snapshot(store: Store, config: Config, health: Health, now: float) -> Snapshot:
    values: defaultdict[Metric, dict[Labels, float]] = defaultdict(dict)
    with store.read() as db:
        since, edges = get_meta(db, "created"), stored_edges(db)
        # Totals wait for the first catch-up, so that history does not look like a spike.
        totals = read_totals(db) if health.ready else {}
        active, omitted = active_models(db, config, now)
        values[metrics.BACKLOG][()] = outbox.backlog(db)

    if health.ready:
        _start_at_zero(values, config, health)
    for metric in CATALOGUE:
        if metric.kind != "histogram" and metric.name in totals:
            values[metric] |= totals[metric.name]
    histograms = {key: Histogram([0] * (len(edges) + 1), chars) for key, chars in values[metrics.CHARS].items()}
    for (agent, model, bucket), blocks in totals.get(metrics.BLOCK_CHARS.name, {}).items():
        histograms[agent, model].buckets[int(bucket)] = int(blocks)

    for one in active:
        _add_model(values, one, config, now)
    for agent, source in health.sources.items():
        values[metrics.SOURCE_UP][agent,] = source.up
        values[metrics.SOURCE_FILES] |= {(agent, state): files for state, files in source.files.items()}
    values[metrics.PRICE] = {(model,): price for model, price in config.prices.items()}
    values[metrics.OMITTED][()] = omitted
    values[metrics.BUILD][__version__,] = 1
    values[metrics.READY][()] = health.ready
    values[metrics.STORE_UP][()] = store.writable
    values[metrics.READ_BYTES][()] = health.read_bytes
    return Snapshot(now, since, {metric: values[metric] for metric in CATALOGUE if values[metric]}, edges, histograms)


def _start_at_zero(values: dict[Metric, dict[Labels, float]], config: Config, health: Health) -> None:
    """`increase()` misses the first event of a series that is born non-zero."""
    values[metrics.SKIPPED] = {(a, why): 0 for a in health.sources for why in get_args(SkipReason)}
    values[metrics.SPANS_SENT] = {(): 0}
    values[metrics.SPANS_DROPPED] = {(reason,): 0 for reason in ("overflow", "rejected")}
    values[metrics.NOTIFICATIONS] = {(outcome,): 0 for outcome in ("dropped", "retried", "sent")}
    values[metrics.BREACHES] = {(role, kind): 0 for role in config.roles for kind in BREACHES}
    values[metrics.AT_BUDGET] = {(name,): 0 for name, role in config.roles.items() if role.budget}


def _add_model(values: dict[Metric, dict[Labels, float]], active: ActiveModel, config: Config, now: float) -> None:
    level, urgency, state, name = active
    session, model = state.session, state.models[name]
    labels = (session.agent, session.id, name)
    figures = model.figures
    for rule, metric in metrics.FIGURES.items():
        values[metric][labels] = getattr(figures, rule)
    muted = state.muted or config.never_pings(session, name)
    values[metrics.LEVEL][labels] = level
    # A level above the stored one comes from lowered thresholds, not from new thinking.
    values[metrics.SILENCED][labels] = Level.critical if muted else level if level > model.level else model.silenced
    old_news = urgency if urgency > model.urgency else model.silenced_urgency
    values[metrics.URGENCY][labels] = urgency
    values[metrics.SILENCED_URGENCY][labels] = Urgency.high if muted else old_news
    values[metrics.SESSION_UNMEASURED][labels] = model.tally.unmeasured_replies
    if name == state.model:
        values[metrics.INFO][*labels, session.project, model.effort] = 1
    if (seconds := state.open_seconds(model, now)) is not None:
        values[metrics.OPEN_BLOCK][labels] = seconds
    for kind, cause in model.trouble.found.items():
        values[metrics.SESSION_TROUBLE][*labels, kind, cause] = not muted and kind not in model.silenced_trouble
