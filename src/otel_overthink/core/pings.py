"""What a person is told."""

from msgspec import Struct

from otel_overthink.core.records import Session
from otel_overthink.core.rules import Level, Rules, advice_for, rules_at
from otel_overthink.core.tally import Share
from otel_overthink.core.trouble import TROUBLES


class Ping(Struct, frozen=True):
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


def step_up(session: Session, model: str, share: Share, level: Level, rules: Rules, at: float) -> Ping:
    reached = rules_at(rules, share, level)
    figure = "; ".join(rule.describe(share, level) for rule in reached)
    return Ping(level.name, session, model, figure, advice_for(reached), at)


def in_trouble(session: Session, model: str, kind: str, cause: str, at: float) -> Ping:
    what, advice = TROUBLES[kind]
    return Ping(kind, session, model, f"{what} ({cause.replace('_', ' ')})", advice, at)
