"""Replays the store, which a collector may be writing meanwhile."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from otel_overthink.core.errors import UserError
from otel_overthink.core.records import session_key
from otel_overthink.report.savings import Replay, Scenario
from otel_overthink.store.database import FILE_NAME, check_version, open_read_only
from otel_overthink.store.state import replies_of, sessions_between, turns_of


def replay_store(folder: Path, scenarios: Sequence[Scenario], planning_tools: frozenset[str]) -> list[Replay]:
    if not (path := folder / FILE_NAME).is_file():
        raise UserError(f"there is no store in {folder}; run the collector first, or pass --state-dir")
    replays = []
    try:
        with closing(open_read_only(path)) as db:
            check_version(db, path)
            for state in sessions_between(db, 0, float("inf")):
                replay, session = Replay(state.tally, scenarios, planning_tools), state.tally.session
                for key, turn in turns_of(db, session_key(session.agent, session.id)):
                    replay.role = turn.role
                    for _, reply in replies_of(db, key):
                        replay.add(reply)
                    replay.end_turn()
                replays.append(replay)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise UserError(f"cannot read {path}: {error}") from None
    return replays
