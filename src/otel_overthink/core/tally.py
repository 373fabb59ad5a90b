"""Running figures for a session and for each model's share of it. `scan` and `run` both count with these."""

from msgspec import Struct

from otel_overthink.core.names import OVERFLOW
from otel_overthink.core.records import CHARS_PER_TOKEN, Reply, Session, Turn

WINDOW_REPLIES = 20
MAX_MODELS_IN_SESSION = 32
INCIDENT_BLOCK_CHARS = 12_000
INCIDENT_BLOCKS = 80
INCIDENT_CHARS = 100_000


class Share(Struct, omit_defaults=True, gc=False):
    """One model's part of a session. No figure ever falls."""

    replies: int = 0
    blocks: int = 0
    chars: int = 0
    max_block: int = 0
    hidden_blocks: int = 0
    tokens: int = 0
    tool_calls: int = 0
    seconds: float = 0
    max_reply_tokens: int = 0
    max_window_tokens: int = 0
    last_block: int = 0
    streamed_block: int = 0  # the largest block reported while it streamed, which may never reach the log
    window: list[int] = []
    window_keys: list[int] = []

    @property
    def largest_block(self) -> int:
        return max(self.max_block, self.streamed_block)

    def add(self, reply: Reply) -> int:
        """Count a new reply, and return its tokens."""
        if reply.blocks or reply.reported_tokens:
            tokens = self._count(reply)
        else:
            tokens = 0
            self.tool_calls += len(reply.tools)
        if reply.totals_replies:
            self._spread(tokens, reply.totals_replies)
        else:
            self.replies += 1
            self.window.append(tokens)
            self.window_keys.append(reply.key)
            if self.replies > WINDOW_REPLIES:
                del self.window[0], self.window_keys[0]
        if tokens:
            self._note_peaks(0 if reply.totals_replies else tokens)
        return tokens

    def revise(self, before: Reply, after: Reply) -> None:
        """Count what a later report added to a reply."""
        self.blocks -= sum(block.chars > 0 for block in before.blocks)
        self.chars -= before.chars
        self.hidden_blocks -= before.hidden_blocks
        self.tokens -= before.tokens
        self.tool_calls -= len(before.tools)
        self.seconds -= before.timed_seconds
        tokens = self._count(after)
        if after.key in self.window_keys:
            self.window[self.window_keys.index(after.key)] += tokens - before.tokens
        self._note_peaks(0 if after.totals_replies else tokens)

    def _count(self, reply: Reply) -> int:
        # Runs for every reply of a history, so it makes one pass where Reply's properties would make four.
        tokens = reply.reported_tokens
        if reply.blocks:
            chars = 0
            for block in reply.blocks:
                if size := block.chars:
                    chars += size
                    self.blocks += 1
                    self.last_block = size
                    if size > self.max_block:
                        self.max_block = size
                else:
                    self.hidden_blocks += 1
                if 0 < block.start < block.end:
                    self.seconds += block.end - block.start
            self.chars += chars
            if chars > tokens * CHARS_PER_TOKEN:
                tokens = -(-chars // CHARS_PER_TOKEN)
        elif tokens:
            self.hidden_blocks += reply.hidden_blocks
        self.tokens += tokens
        self.tool_calls += len(reply.tools)
        return tokens

    def _spread(self, tokens: int, replies: int) -> None:
        each, rest = divmod(tokens, replies)
        for back in range(min(replies, len(self.window))):
            self.window[-1 - back] += each + (back < rest)

    def _note_peaks(self, reply_tokens: int) -> None:
        if reply_tokens > self.max_reply_tokens:
            self.max_reply_tokens = reply_tokens
        if (window := sum(self.window)) > self.max_window_tokens:
            self.max_window_tokens = window


class Tally(Struct, omit_defaults=True):
    session: Session
    shares: dict[str, Share] = {}
    user_turns: int = 0
    start: float = 0
    end: float = 0
    has_main_log: bool = False
    fallback_until: float = 0

    def admits(self, record: Reply | Turn) -> bool:
        """Take each stretch of a session from one account: the main log, or a fallback until the main log appears."""
        if record.session.fallback:
            if self.has_main_log:
                return False
            self.fallback_until = max(self.fallback_until, record.end)
        elif record.start <= self.fallback_until:
            return False
        elif not self.has_main_log:
            self.has_main_log = True
            self.session = record.session
        if record.end > self.end:
            self.end = record.end
        if not 0 < self.start <= record.start:
            self.start = record.start
        return True

    def note_times(self, start: float, end: float) -> None:
        if start < self.start or not self.start:
            self.start = start
        if end > self.end:
            self.end = end

    def place(self, model: str) -> str:
        """Make sure that the model has a share, and return the share's name."""
        if model not in self.shares:
            if len(self.shares) >= MAX_MODELS_IN_SESSION:
                model = OVERFLOW
            self.shares.setdefault(model, Share())
        return model

    def total(self, figure: str) -> int:
        total = 0
        for share in self.shares.values():
            total += getattr(share, figure)
        return total

    @property
    def max_block(self) -> int:
        return max((share.max_block for share in self.shares.values()), default=0)

    @property
    def main_model(self) -> str | None:
        """The model that thought most: in readable text, or in tokens where there is none."""
        return max(self.shares, key=lambda model: (self.shares[model].chars, self.shares[model].tokens), default=None)

    @property
    def deep(self) -> bool:
        return self.max_block > INCIDENT_BLOCK_CHARS

    @property
    def wide(self) -> bool:
        return self.total("blocks") >= INCIDENT_BLOCKS or self.total("chars") >= INCIDENT_CHARS

    @property
    def incident(self) -> bool:
        return self.deep or self.wide
