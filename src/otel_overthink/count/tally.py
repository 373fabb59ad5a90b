"""The sums over a set of replies: those of one effort, one model, one request or one session."""

from collections.abc import Iterable
from itertools import zip_longest

from msgspec import Struct

from otel_overthink.records import CHARS_PER_TOKEN, Reply

INCIDENT_BLOCK_CHARS = 12_000
INCIDENT_BLOCKS = 80
INCIDENT_CHARS = 100_000
SUMS = ("replies", "blocks", "chars", "hidden_blocks", "tokens", "tool_calls", "seconds")
PEAKS = ("max_block", "max_reply_tokens")


class Tally(Struct, omit_defaults=True, gc=False):
    """Running figures, of which none ever falls."""

    replies: int = 0
    blocks: int = 0
    chars: int = 0
    hidden_blocks: int = 0
    tokens: int = 0
    tool_calls: int = 0
    seconds: float = 0
    max_block: int = 0
    max_reply_tokens: int = 0
    sizes: list[int] = []  # of the readable blocks

    @classmethod
    def of(cls, replies: Iterable[Reply]) -> "Tally":
        tally = cls()
        for reply in replies:
            tally.add(reply)
        return tally

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        """Without the sizes, which would be costly to copy."""
        total = cls()
        for tally in tallies:
            total.include(tally)
        return total

    def include(self, other: "Tally", sign: int = 1) -> None:
        for name in SUMS:
            setattr(self, name, getattr(self, name) + sign * getattr(other, name))
        for name in PEAKS:
            setattr(self, name, max(getattr(self, name), getattr(other, name)))

    def add(self, reply: Reply) -> int:
        """Counts a new reply, and returns its tokens."""
        # This runs for every reply of a history, so it makes one pass where Reply's properties would make four.
        tokens = reply.reported_tokens
        if reply.blocks:
            chars = 0
            for block in reply.blocks:
                if size := block.chars:
                    chars += size
                    self.blocks += 1
                    self.sizes.append(size)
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
        if not reply.totals_replies:
            self.replies += 1
            if tokens > self.max_reply_tokens:
                self.max_reply_tokens = tokens
        return tokens

    def revise(self, before: Reply, after: Reply) -> None:
        """Counts what a later report added to a reply."""
        old, new = Tally.of([before]), Tally.of([after])
        self.include(old, -1)
        self.include(new)
        for was, size in zip_longest(old.sizes, new.sizes):
            if was is None:
                self.sizes.append(size)
            elif was != size and was in self.sizes:
                self.sizes[self.sizes.index(was)] = size

    @property
    def thought(self) -> bool:
        return bool(self.tokens or self.hidden_blocks)

    @property
    def deep(self) -> bool:
        return self.max_block > INCIDENT_BLOCK_CHARS

    @property
    def wide(self) -> bool:
        return self.blocks >= INCIDENT_BLOCKS or self.chars >= INCIDENT_CHARS

    @property
    def incident(self) -> bool:
        return self.deep or self.wide
