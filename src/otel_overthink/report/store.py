"""Reads the store for a report. It has the received spans, and sessions whose logs are gone."""

from collections.abc import Iterator
from pathlib import Path

from otel_overthink.count.engine import Options
from otel_overthink.count.events import RepliesEnded
from otel_overthink.count.phases import PhaseTracker
from otel_overthink.count.rules import Level
from otel_overthink.count.session import SessionState
from otel_overthink.count.turns import Request
from otel_overthink.report.sessions import Selection
from otel_overthink.store.database import FILE_NAME, read_store
from otel_overthink.store.sessions import Stored, sessions_between


def exists(folder: Path) -> bool:
    return (folder / FILE_NAME).is_file()


def sessions(folder: Path) -> list[SessionState]:
    with read_store(folder) as db:
        states = list(sessions_between(db))
    for model in (model for state in states for model in state.models.values()):
        model.level = Level.ok  # a report judges by the rules that it is given
    return states


def requests(folder: Path, state: SessionState) -> list[Request]:
    with read_store(folder) as db:
        return list(Stored(db).requests(state.key))[::-1]


def replay(folder: Path, options: Options, selection: Selection) -> Iterator[RepliesEnded]:
    with read_store(folder) as db:
        for state in filter(selection.takes, sessions_between(db)):
            for turn, replies in Stored(db).requests(state.key):
                yield RepliesEnded(0, turn, [], PhaseTracker().sort(replies, options.planning_tools, last=True))
