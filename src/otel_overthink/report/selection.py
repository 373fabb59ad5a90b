"""Which sessions a report covers."""

import math
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from otel_overthink.core.tally import Tally


class Selection(NamedTuple):
    """An empty list takes everything. Models and projects may be glob patterns."""

    agents: Sequence[str] = ()
    models: Sequence[str] = ()
    projects: Sequence[str] = ()
    since: float = 0
    until: float = math.inf

    def takes(self, tally: Tally) -> bool:
        session = tally.session
        return (
            (not self.agents or session.agent in self.agents)
            and (not self.models or matches(tally.main_model or "", self.models))
            and (not self.projects or matches(session.project, self.projects) or matches(session.folder, self.projects))
            and self.since <= tally.end
            and tally.start < self.until
        )


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)
