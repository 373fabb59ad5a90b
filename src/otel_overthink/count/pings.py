"""What a person is told."""

from msgspec import Struct

from otel_overthink.count.rules import Figures, Level, Rule, advice_for, describe
from otel_overthink.count.trouble import TROUBLES
from otel_overthink.records import Session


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
        return f"{self.model} in {agent}" + (f", project {self.session.project}" if self.session.project else "")

    @property
    def is_mild(self) -> bool:
        return self.kind == Level.warn.name


def step_up(session: Session, model: str, figures: Figures, level: Level, reached: list[Rule], at: float) -> Ping:
    return Ping(level.name, session, model, describe(reached, figures, level), advice_for(reached), at)


def in_trouble(session: Session, model: str, kind: str, cause: str, at: float) -> Ping:
    what, advice = TROUBLES[kind]
    return Ping(kind, session, model, f"{what} ({cause.replace('_', ' ')})", advice, at)
