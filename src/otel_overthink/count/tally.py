"""The sums over a set of replies: those of one effort, one model, one request or one session."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from otel_overthink.names import undated
from otel_overthink.records import CHARS_PER_TOKEN, Reply

INCIDENT_BLOCK_CHARS = 12_000
INCIDENT_BLOCKS = 80
INCIDENT_CHARS = 100_000
HEAVY_TOKENS = 1_250  # a reply with more is heavy: that is a block of 5,000 chars
SUMS: tuple[str, ...] = ("replies", "blocks", "chars", "hidden_blocks", "tokens", "tool_calls", "seconds", "requests")
SUMS += ("estimated_tokens", "unmeasured_replies", "heavy_replies", "cost", "priced_tokens")
PEAKS = ("max_block", "max_reply_tokens")
_SUMS, _TOOLS = attrgetter(*SUMS), attrgetter("tools")


class Tally(Struct, omit_defaults=True, gc=False):
    """Running figures."""

    replies: int = 0
    blocks: int = 0
    chars: int = 0
    hidden_blocks: int = 0
    tokens: int = 0
    tool_calls: int = 0
    seconds: float = 0  # of thinking
    requests: int = 0
    estimated_tokens: int = 0  # a part of `tokens`
    unmeasured_replies: int = 0
    heavy_replies: int = 0
    cost: float = 0  # of thinking, where the agent logged it
    priced_tokens: int = 0  # those that `cost` covers
    max_block: int = 0
    max_reply_tokens: int = 0
    peak_seconds: float = 0  # of the reply that set the latest of these two
    last_request: int = -1
    sizes: list[int] = []  # of the readable blocks

    @classmethod
    def of(cls, replies: Sequence[Reply]) -> "Tally":
        tally = cls()
        tally.add(replies)
        return tally

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        """Without the sizes, which would be costly to copy."""
        others = iter(tallies)
        total = replace(next(others, None) or cls(), sizes=[])
        for tally in others:
            total.include(tally)
        return total

    def include(self, other: "Tally", sign: int = 1) -> None:
        for name, own, more in zip(SUMS, _SUMS(self), _SUMS(other), strict=True):
            if more:
                setattr(self, name, own + sign * more)
        if other.max_reply_tokens >= self.max_reply_tokens:
            self.max_reply_tokens, self.peak_seconds = other.max_reply_tokens, other.peak_seconds
        self.max_block = max(self.max_block, other.max_block)

    def add(self, replies: Sequence[Reply], request: int = 0) -> list[int]:
        """Counts new replies of one request, and returns the tokens of each. `request` tells one from the next."""
        if request != self.last_request:
            self.last_request = request
            self.requests += 1
        self.replies += len(replies)
        self.tool_calls += sum(map(len, map(_TOOLS, replies)))
        return [self._think(one) if one.blocks or one.reported_tokens or one.opaque else 0 for one in replies]

    def _think(self, reply: Reply) -> int:
        # This runs for half of the replies of a history, so the usual one is done in a single pass.
        chars, peak, plain = 0, False, bool(reply.blocks)
        for block in reply.blocks:
            if size := block.chars:
                chars += size
                self.blocks += 1
                self.sizes.append(size)
                if size > self.max_block:
                    self.max_block, peak = size, True
            else:
                plain = False
        tokens = reply.reported_tokens
        if chars > tokens * CHARS_PER_TOKEN:
            tokens = -(-chars // CHARS_PER_TOKEN)
        if not plain:
            self.hidden_blocks += reply.hidden_blocks
            self.unmeasured_replies += reply.unmeasured
            if (estimate := reply.tokens) > tokens:
                self.estimated_tokens += (tokens := estimate)
        self.chars += chars
        self.tokens += tokens
        self.seconds += (seconds := reply.seconds(tokens))
        if reply.price:
            self.cost += tokens * reply.price
            self.priced_tokens += tokens
        if reply.totals_replies:
            self.replies -= 1  # it is no call
            return tokens
        if tokens > HEAVY_TOKENS:
            self.heavy_replies += 1
        if peak or tokens > self.max_reply_tokens:
            self.max_reply_tokens, self.peak_seconds = max(tokens, self.max_reply_tokens), seconds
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

    def priced(self, model: str, prices: Mapping[str, float]) -> "Tally":
        """With the cost by the model's configured price, if it has one. That goes before what the agent logged."""
        price = prices.get(model, prices.get(undated(model))) if prices else None
        return self if price is None else replace(self, cost=self.tokens * price / 1e6, priced_tokens=self.tokens)

    @property
    def money(self) -> float | None:
        return round(self.cost, 6) if self.priced_tokens else None

    @property
    def measured_replies(self) -> int:
        return self.replies - self.unmeasured_replies

    @property
    def measurement(self) -> str:
        """The weakest way in which any of its thinking is known."""
        if self.unmeasured_replies:
            return "partly unmeasured" if self.tokens else "unmeasured"
        return "estimated" if self.estimated_tokens else "measured"

    @property
    def thought(self) -> bool:
        return bool(self.tokens or self.hidden_blocks or self.unmeasured_replies)

    @property
    def deep(self) -> bool:
        return self.max_block > INCIDENT_BLOCK_CHARS

    @property
    def wide(self) -> bool:
        return self.blocks >= INCIDENT_BLOCKS or self.chars >= INCIDENT_CHARS

    @property
    def incident(self) -> bool:
        return self.deep or self.wide

    @property
    def incident_by_count_alone(self) -> bool:
        return self.incident and not self.deep and self.chars < INCIDENT_CHARS
