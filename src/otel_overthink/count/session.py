"""What is known of a session, and of each model in it. The store saves these by field name."""

from msgspec import Struct, field

from otel_overthink.count.events import Ping
from otel_overthink.count.rules import WINDOW_REPLIES, Figures, Level, Rules, level_of
from otel_overthink.count.tally import Tally
from otel_overthink.count.trouble import TroubleWatch
from otel_overthink.names import OVERFLOW
from otel_overthink.records import Reply, Session, Turn, session_key

MAX_NAMES = 32  # of the models in a session, and of a model's efforts
# After this long with no report, the agent that was streaming a block is taken to have died.
STREAM_SILENCE_SECONDS = 60


class ModelState(Struct, omit_defaults=True):
    """One model's part of a session, which the rules judge by itself."""

    efforts: dict[str, Tally] = {}
    effort: str = ""  # of its latest reply
    window: list[int] = []  # the tokens of its latest replies
    window_keys: list[int] = []
    max_window_tokens: int = 0
    streamed_block: int = 0  # the largest block reported while it streamed, which may never reach the log
    open_since: float = 0
    open_chars: int = 0
    trouble: TroubleWatch = field(default_factory=TroubleWatch)
    level: Level = Level.ok
    silenced: Level = Level.ok  # reached in old logs, while muted, or before the session was resumed
    silenced_trouble: list[str] = []
    last_ping: Ping | None = None

    def add(self, reply: Reply) -> None:
        self.effort, window = reply.effort, self.window
        tokens = (self.efforts.get(reply.effort) or self._tally_for(reply.effort)).add(reply)
        if reply.totals_replies:
            each, rest = divmod(tokens, reply.totals_replies)
            for back in range(min(reply.totals_replies, len(window))):
                window[-1 - back] += each + (back < rest)
        else:
            window.append(tokens)
            self.window_keys.append(reply.key)
            if len(window) > WINDOW_REPLIES:
                del window[0], self.window_keys[0]
        if tokens and (total := sum(window)) > self.max_window_tokens:
            self.max_window_tokens = total

    def revise(self, before: Reply, after: Reply) -> None:
        self._tally_for(after.effort).revise(before, after)
        if after.key in self.window_keys:
            self.window[self.window_keys.index(after.key)] += after.tokens - before.tokens
            self.max_window_tokens = max(self.max_window_tokens, sum(self.window))

    def _tally_for(self, effort: str) -> Tally:
        return self.efforts.setdefault(_bounded(effort, self.efforts), Tally())

    def silence(self) -> None:
        self.silenced, self.silenced_trouble = self.level, list(self.trouble.found)

    @property
    def tally(self) -> Tally:
        """To read, not to add to."""
        return next(iter(self.efforts.values())) if len(self.efforts) == 1 else Tally.total(self.efforts.values())

    @property
    def figures(self) -> Figures:
        tally = self.tally
        largest = max(tally.max_block, self.streamed_block)
        return Figures(largest, tally.blocks, tally.chars, tally.max_reply_tokens, self.max_window_tokens)

    def level_under(self, rules: Rules) -> Level:
        """Lowered thresholds apply at once. Raised ones leave a level where it was, since it never falls."""
        return max(self.level, level_of(rules, self.figures))


class SessionState(Struct, omit_defaults=True):
    """One session's counts and verdicts."""

    session: Session
    models: dict[str, ModelState] = {}
    model: str = ""  # the one in use
    user_turns: int = 0
    turns: int = 0  # also those that no person began, such as a sub-agent's
    turn: int = 0  # the key of the latest
    start: float = 0
    end: float = 0
    last_at: float = 0  # as `end`, but never ahead of the clock
    has_main_log: bool = False
    fallback_until: float = 0
    muted: bool = False

    def admits(self, record: Reply | Turn) -> bool:
        """Takes each stretch of a session from one log: the main one, or a fallback until the main one appears."""
        if record.session.fallback:
            if not self.has_main_log:
                self.fallback_until = max(self.fallback_until, record.end)
            return not self.has_main_log
        if record.start > self.fallback_until and not self.has_main_log:
            self.has_main_log, self.session = True, record.session
        return record.start > self.fallback_until

    def model_named(self, name: str) -> tuple[str, ModelState]:
        name = _bounded(name, self.models)
        return name, self.models.setdefault(name, ModelState())

    @property
    def key(self) -> int:
        return session_key(self.session.agent, self.session.id)

    @property
    def tally(self) -> Tally:
        return Tally.total(tally for model in self.models.values() for tally in model.efforts.values())

    @property
    def main_model(self) -> str | None:
        """The model that thought most."""
        return max(self.models, key=lambda name: _amount(self.models[name].tally), default=None)

    @property
    def main_effort(self) -> str | None:
        """The effort at which that model thought most."""
        efforts = self.models[name].efforts if (name := self.main_model) else {}
        used = [effort for effort, tally in efforts.items() if tally.tokens]
        return max(used, key=lambda effort: efforts[effort].tokens, default="") or None

    def level(self, rules: Rules) -> tuple[Level, str | None]:
        """The highest level of its models, and the model that reached it unless that level is ok."""
        levels = [(model.level_under(rules), _amount(model.tally), name) for name, model in self.models.items()]
        level, _, name = max(levels, default=(Level.ok, None, None))
        return level, name if level else None

    def open_seconds(self, model: ModelState, now: float) -> float | None:
        """The age of a block that has begun and not ended."""
        abandoned = model.open_chars and now - self.last_at > STREAM_SILENCE_SECONDS
        return max(now - model.open_since, 0) if model.open_since and not abandoned else None


def _bounded(name: str, known: dict[str, Tally] | dict[str, ModelState]) -> str:
    return name if name in known or len(known) < MAX_NAMES else OVERFLOW


def _amount(tally: Tally) -> tuple[int, int]:
    return tally.chars, tally.tokens
