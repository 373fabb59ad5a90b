"""What is known of a session, and of each model in it. The store saves these by field name."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import attrgetter, sub
from typing import NamedTuple

from msgspec import Struct, field

from otel_overthink.count.pings import Ping
from otel_overthink.count.rules import (
    HEAVY_CHARS_PER_REPLY,
    WINDOW_REPLIES,
    Figures,
    Level,
    Rules,
    Urgency,
    level_of,
    urgency_of,
)
from otel_overthink.count.tally import Tally
from otel_overthink.count.trouble import TroubleWatch
from otel_overthink.names import OVERFLOW
from otel_overthink.records import Reply, Session, Turn, session_key

MAX_NAMES = 32  # of the models in a session, and of a model's efforts
# After this long with no report, the agent that was streaming a block is taken to have died.
STREAM_SILENCE_SECONDS = 30
REPLIES_TO_CONFIRM = 3  # that a switch has worked
_KEY = attrgetter("key")


class ModelState(Struct, omit_defaults=True):
    """One model's part of a session, which the rules judge by itself."""

    efforts: dict[str, Tally] = {}
    effort: str = ""  # of its latest reply
    window: list[int] = []  # the tokens of its latest replies
    window_keys: list[int] = []
    max_window_tokens: int = 0
    heavy_blocks: int = 0
    heavy_chars: int = 0
    streamed_block: int = 0  # the largest block reported while it streamed, which may never reach the log
    open_since: float = 0
    open_chars: int = 0
    reported: bool = False  # those two come from an add-on, which goes on reporting while the agent lives
    waited: float = 0  # the seconds of its long wait
    trouble: TroubleWatch = field(default_factory=TroubleWatch)
    level: Level = Level.ok
    silenced: Level = Level.ok  # reached in old logs, while muted, or before the session was resumed
    urgency: Urgency = Urgency.none
    silenced_urgency: Urgency = Urgency.none
    silenced_trouble: list[str] = []
    last_ping: Ping | None = None

    def add(self, replies: Sequence[Reply], request: int = 0) -> None:
        """Takes replies of one request at one effort."""
        self.effort, window = replies[0].effort, self.window
        tally = self.efforts.get(self.effort) or self._tally_for(self.effort)
        before = tally.replies
        tokens = tally.add(replies, request)
        if tally.replies - before == len(replies):
            window += tokens
        else:
            for reply, own in zip(replies, tokens, strict=True):
                self._spread(own, reply.totals_replies)
            replies = [reply for reply in replies if not reply.totals_replies]
        self.window_keys = (self.window_keys + list(map(_KEY, replies)))[-WINDOW_REPLIES:]
        if any(tokens):
            self._note_window()
            self.note_heavy(replies)
        del window[:-WINDOW_REPLIES]

    def _spread(self, tokens: int, replies: int) -> None:
        """A turn's total is spread over its replies."""
        if not replies:
            self.window.append(tokens)
            return
        each, rest = divmod(tokens, replies)
        self._note_window()
        del self.window[:-WINDOW_REPLIES]
        for back in range(min(replies, len(self.window))):
            self.window[-1 - back] += each + (back < rest)

    def _note_window(self) -> None:
        if sum(self.window) > self.max_window_tokens:
            sums = [0, *accumulate(self.window)]
            worst = max(map(sub, sums[WINDOW_REPLIES:], sums), default=sums[-1])
            self.max_window_tokens = max(self.max_window_tokens, worst)

    def note_heavy(self, latest: Sequence[Reply] = ()) -> None:
        """Notes the last moment at which the average was heavy, looking back over the latest replies."""
        blocks = chars = replies = 0
        for tally in self.efforts.values():
            blocks, chars, replies = blocks + tally.blocks, chars + tally.chars, replies + tally.replies
        back = list(latest[1:] if chars >= (replies - len(latest)) * HEAVY_CHARS_PER_REPLY else ())
        while back and chars < replies * HEAVY_CHARS_PER_REPLY:
            sizes = [block.chars for block in back.pop().blocks if block.chars]
            blocks, chars, replies = blocks - len(sizes), chars - sum(sizes), replies - 1
        if chars >= replies * HEAVY_CHARS_PER_REPLY:
            self.heavy_blocks, self.heavy_chars = blocks, chars

    def revise(self, before: Reply, after: Reply) -> None:
        self._tally_for(after.effort).revise(before, after)
        self.note_heavy()
        if after.key in self.window_keys:
            self.window[self.window_keys.index(after.key)] += after.tokens - before.tokens
            self._note_window()

    def _tally_for(self, effort: str) -> Tally:
        return self.efforts.setdefault(_bounded(effort, self.efforts), Tally())

    def silence(self) -> None:
        self.silenced, self.silenced_urgency = self.level, self.urgency
        self.silenced_trouble = list(self.trouble.found)

    @property
    def tally(self) -> Tally:
        """To read, not to add to."""
        return next(iter(self.efforts.values())) if len(self.efforts) == 1 else Tally.total(self.efforts.values())

    @property
    def figures(self) -> Figures:
        tally = self.tally
        largest = max(tally.max_block, self.streamed_block)
        peaks = (tally.max_reply_tokens, self.max_window_tokens, self.heavy_blocks, self.heavy_chars)
        return Figures(largest, tally.blocks, tally.chars, *peaks)

    def judged(self, rules: Rules) -> tuple[Level, Urgency]:
        """Lowered thresholds apply at once. Raised ones leave a level where it was, since it never falls."""
        if not (level := max(self.level, level_of(rules, figures := self.figures))):
            return level, Urgency.none
        return level, max(self.urgency, urgency_of(rules, figures), Urgency.low)


class Verdict(NamedTuple):
    """A session's highest level and urgency. `model` reached the level, unless that is ok."""

    level: Level
    urgency: Urgency
    model: str | None


class Improvement(NamedTuple):
    """A switch that worked: the model and effort now in use, and the thinking tokens for each reply."""

    model: str
    effort: str
    tokens_before: int
    tokens_after: int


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
    since_switch: int = 0  # replies since the model or the effort last changed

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
        return name, self.models.get(name) or self.models.setdefault(name, ModelState())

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

    def verdict(self, rules: Rules) -> Verdict:
        found = [(*model.judged(rules), _amount(model.tally), name) for name, model in self.models.items()]
        level, _, _, name = max(found, default=(Level.ok, None, None, None))
        return Verdict(level, max((one[1] for one in found), default=Urgency.none), name if level else None)

    def priced(self, prices: Mapping[str, float]) -> Tally:
        return Tally.total(model.tally.priced(name, prices) for name, model in self.models.items())

    def improvement(self, rules: Rules) -> Improvement | None:
        """Since the switch from a model or effort that overthought, thinking is under half of its worst."""
        if not (current := self.models.get(self.model)) or self.since_switch < REPLIES_TO_CONFIRM:
            return None
        recent, tally = current.window[-self.since_switch :], current.efforts.get(current.effort)
        if not (recent and tally) or tally.unmeasured_replies:
            return None
        for model in self.models.values():
            worst = max(model.efforts.values(), key=lambda one: one.tokens / (one.replies or 1), default=tally)
            if worst is not tally and model.judged(rules)[1] >= Urgency.normal:
                before = min(model.max_window_tokens, worst.tokens) / min(worst.replies or 1, WINDOW_REPLIES)
                if (after := sum(recent) / len(recent)) < before / 2:
                    return Improvement(self.model, current.effort, round(before), round(after))
        return None

    def open_seconds(self, model: ModelState, now: float) -> float | None:
        """The age of a request that has no answer yet."""
        abandoned = (model.reported or model.open_chars) and now - self.last_at > STREAM_SILENCE_SECONDS
        return max(now - model.open_since, 0) if model.open_since and not abandoned else None


def _bounded(name: str, known: dict[str, Tally] | dict[str, ModelState]) -> str:
    return name if name in known or len(known) < MAX_NAMES else OVERFLOW


def _amount(tally: Tally) -> tuple[int, int]:
    return tally.chars, tally.tokens
