"""What comes out of the engine, and what a person is told of it."""

from typing import NamedTuple

from msgspec import Struct

from otel_overthink.count.phases import Phased
from otel_overthink.count.rules import Figures, Level, Rule, advice_for, describe
from otel_overthink.count.trouble import TROUBLES
from otel_overthink.count.turns import TurnState
from otel_overthink.records import SPAN_AGENT, Reply, Session


class Ping(Struct, frozen=True):
    """One notification. The store saves it by field name."""

    kind: str  # a level's name, or a kind of trouble
    session: Session
    model: str
    figure: str
    advice: str
    at: float

    @property
    def headline(self) -> str:
        return self.kind.replace("_", " ").upper()

    @property
    def who(self) -> str:
        agent = f"{self.session.agent} sub-agent" if self.session.parent_id else self.session.agent
        project = self.session.project
        if self.session.agent == SPAN_AGENT:
            return f"{self.model} in {project or 'an application'}"
        return f"{self.model} in {agent}" + (f", project {project}" if project else "")

    @property
    def is_mild(self) -> bool:
        return self.kind == Level.warn.name


def step_up(session: Session, model: str, figures: Figures, level: Level, reached: list[Rule], at: float) -> Ping:
    return Ping(level.name, session, model, describe(reached, figures, level), advice_for(reached), at)


def in_trouble(session: Session, model: str, kind: str, cause: str, at: float) -> Ping:
    what, advice = TROUBLES[kind]
    return Ping(kind, session, model, f"{what} ({cause.replace('_', ' ')})", advice, at)


class LevelRaised(NamedTuple):
    """A model reached a higher level. It is `silent` for old logs and muted sessions."""

    ping: Ping
    silent: bool
    level: Level
    rules: list[str]


class TroubleFound(NamedTuple):
    """A model was cut off, stuck or looping, for the first time in its session."""

    ping: Ping
    silent: bool
    cause: str


class RepliesEnded(NamedTuple):
    """These replies, by id, will grow no more. `phased` can hold earlier ones, whose phase is now certain."""

    key: int
    turn: TurnState
    replies: list[tuple[int, Reply]]
    phased: Phased


class TurnEnded(NamedTuple):
    """A turn was answered, followed by another, or left for `active_minutes`."""

    key: int
    turn: TurnState


Event = LevelRaised | TroubleFound | RepliesEnded | TurnEnded
