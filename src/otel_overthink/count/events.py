"""What comes out of the engine."""

from typing import NamedTuple

from otel_overthink.count.phases import Phased
from otel_overthink.count.pings import Ping
from otel_overthink.count.rules import Level
from otel_overthink.count.turns import TurnState
from otel_overthink.records import Reply


class LevelRaised(NamedTuple):
    """A model reached a higher level or urgency. It is `silent` for old logs and muted sessions."""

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
