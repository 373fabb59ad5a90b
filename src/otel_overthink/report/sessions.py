"""The sessions that a report is about: read from the logs, filtered, and found by id."""

import logging
import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from otel_overthink.config.file import Config
from otel_overthink.count.engine import Options
from otel_overthink.count.session import SessionState
from otel_overthink.errors import UserError
from otel_overthink.names import label, undated
from otel_overthink.sources.history import Fold, Result, count_logs, find_logs, logs_since
from otel_overthink.sources.roots import roots_for
from otel_overthink.sources.workers import WORTH_WORKERS_BYTES

log = logging.getLogger(__name__)
MAX_WARNINGS = 10
MAX_LISTED = 8


def describe_skipped(results: Iterable[Result]) -> str:
    """One line, however many logs have such records."""
    skipped = Counter({key: number for result in results for key, number in result.skipped.items()})
    if not skipped:
        return ""
    paths, reasons = sorted({path for path, _ in skipped}), Counter[str]()
    for (_, reason), number in sorted(skipped.items()):
        reasons[reason.replace("_", " ")] += number
    what = " and ".join(f"{number:,} {reason}" for reason, number in reasons.items())
    where = paths[0] + (f" and {len(paths) - 1:,} more log{'s' * (len(paths) > 2)}" if paths[1:] else "")
    return f"{where}: skipped {what} record{'s' * (skipped.total() > 1)}"


def read_history(paths: Sequence[Path], config: Config, fold: Fold | None = None, *, since: float = 0) -> list[Result]:
    """Progress and warnings go to stderr. Sessions that ended before `since` may be left out."""
    logs, problems = find_logs(roots_for(paths, config), must_exist=bool(paths))
    logs = logs_since(logs, since) if since else logs
    total, done = max(sum(found.size for found in logs), 1), 0
    shows_progress = total > WORTH_WORKERS_BYTES and sys.stderr.isatty()

    def progress(size: int) -> None:
        nonlocal done
        if shows_progress:
            line = f"reading {total / 1e6:,.0f} MB of logs: {(done := done + size) / total:.0%}"
            print(f"\r{line if done < total else '':40}\r", end="", file=sys.stderr, flush=True)

    results = count_logs(logs, config, fold, progress)
    problems += sorted(problem for result in results for problem in result.problems)
    problems += filter(None, [describe_skipped(results)])
    if len(paths) == len(logs) == 1 and problems and not results[0].sessions:
        raise UserError(problems[0])
    for problem in problems[:MAX_WARNINGS]:
        log.warning("%s", label(problem, limit=2000))
    if len(problems) > MAX_WARNINGS:
        log.warning("and %d more problems of the kind", len(problems) - MAX_WARNINGS)
    return results


class Selection(NamedTuple):
    """A report's filters. An empty list takes everything. Models and projects may be glob patterns."""

    agents: Sequence[str] = ()
    models: Sequence[str] = ()
    projects: Sequence[str] = ()
    since: float = 0
    until: float = math.inf

    def takes(self, state: SessionState) -> bool:
        session = state.session
        return (
            (not self.agents or session.agent in self.agents)
            and (not self.models or any(map(self.takes_model, state.models)))
            and (not self.projects or matches(session.project, self.projects) or matches(session.folder, self.projects))
            and self.since <= state.end
            and state.start < self.until
        )

    def takes_model(self, name: str) -> bool:
        return not self.models or matches_model(name, self.models)


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def matches_model(name: str, patterns: Sequence[str]) -> bool:
    return matches(name, patterns) or matches(undated(name), patterns)


def find_session(states: Sequence[SessionState], wanted: str | None) -> SessionState | None:
    """By id, by unique prefix or as `last`. With None, the only session. A parent goes before its sub-agents."""
    if wanted is None or wanted == "last":
        ids = {state.session.id for state in states}
        found = [state for state in states if state.session.parent_id not in ids]
    else:
        found = [state for state in states if state.session.id == wanted]
        found = found or [state for state in states if state.session.id.startswith(wanted)]
    found.sort(key=lambda state: -state.end)
    if wanted == "last" or len(found) < 2:
        return found[0] if found else None
    listed = "".join(f"\n  {state.session.id}  ({state.session.agent})" for state in found[:MAX_LISTED])
    raise UserError(f"{len(found)} sessions match; name one, as in `inspect ID [PATH]`. The newest:{listed}")


def session_json(state: SessionState, options: Options) -> dict[str, Any]:
    session, tally = state.session, state.priced(options.prices)
    level, urgency, level_model = state.verdict(options.rules)
    return {
        "agent": session.agent,
        "id": session.id,
        "parent_id": session.parent_id,
        "models": list(state.models),
        "blocks": tally.blocks,
        "chars": tally.chars,
        "max_block": tally.max_block,
        "hidden_blocks": tally.hidden_blocks,
        "reasoning_tokens": tally.tokens,
        "tool_calls": tally.tool_calls,
        "user_turns": state.user_turns,
        "level": level.name,
        "incident": tally.incident,
        "model": state.main_model,
        "effort": state.main_effort,
        "project": session.project or None,
        "replies": tally.replies,
        "thinking_seconds": round(tally.seconds, 3) or None,
        "start": round(state.start, 3),
        "end": round(state.end, 3),
        "level_model": level_model,
        "urgency": urgency.json,
        "measurement": tally.measurement,
        "estimated_tokens": tally.estimated_tokens,
        "unmeasured_replies": tally.unmeasured_replies,
        "money": tally.money,
    }
