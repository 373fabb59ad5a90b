from fnmatch import fnmatchcase

from msgspec import Struct, field

from otel_overthink.count.roles import PLANNING_TOOLS, Role
from otel_overthink.count.rules import DEFAULT_RULES, Rules
from otel_overthink.records import Session


class Options(Struct, frozen=True):
    """The part of the config that says how to judge."""

    rules: Rules = field(default_factory=DEFAULT_RULES.copy)
    active_minutes: float = 30
    silent_projects: tuple[str, ...] = ()
    silent_models: tuple[str, ...] = ()
    planning_tools: frozenset[str] = frozenset(PLANNING_TOOLS)
    roles: dict[str, Role] = {}
    prices: dict[str, float] = {}

    @property
    def active_seconds(self) -> float:
        return self.active_minutes * 60

    def never_pings(self, session: Session, model: str) -> bool:
        return any(fnmatchcase(model, pattern) for pattern in self.silent_models) or any(
            fnmatchcase(name, pattern) for pattern in self.silent_projects for name in (session.project, session.folder)
        )
