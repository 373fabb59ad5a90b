"""`inspect`: one session, request by request."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from otel_overthink.core.records import Block, Reply, Session
from otel_overthink.core.repetition import examine
from otel_overthink.core.rules import Level, Rules, level_of, rules_at
from otel_overthink.core.tally import Tally
from otel_overthink.core.trouble import TroubleWatch
from otel_overthink.report.cues import cue_density
from otel_overthink.sources.survey import Counted

Json = dict[str, Any]
LARGEST_BLOCKS = 5
LARGE_BLOCK_CHARS = 2_000


def _own(counted: Counted, session: Session) -> Counted:
    return ((t, record) for t, record in counted if (t.session.agent, t.session.id) == (session.agent, session.id))


def block_text(counted: Counted, session: Session, number: int) -> str | None:
    """Readable blocks are numbered from 1."""
    replies = (record for _, record in _own(counted, session) if isinstance(record, Reply))
    blocks: Iterator[Block] = (block for reply in replies for block in reply.blocks if block.chars)
    return next((block.text for index, block in enumerate(blocks, 1) if index == number), None)


def tell(counted: Counted, session: Session, rules: Rules) -> Json:
    story = _Story(rules)
    for tally, record in _own(counted, session):
        if isinstance(record, Reply):
            story.add(tally, record)
        else:
            story.begin_request(record.start)
    return story.as_json()


class _Story:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._requests: list[Json] = []
        self._blocks: list[Json] = []
        self._steps: list[Json] = []
        self._trouble: list[Json] = []
        self._levels: defaultdict[str, Level] = defaultdict(lambda: Level.ok)
        self._watches: defaultdict[str, TroubleWatch] = defaultdict(TroubleWatch)
        self._calls_after_thinking = 0

    def begin_request(self, start: float) -> None:
        figures = (
            "replies",
            "blocks",
            "chars",
            "avg_block",
            "max_block",
            "hidden_blocks",
            "reasoning_tokens",
            "tool_calls",
        )
        self._requests.append(
            {"request": len(self._requests) + 1, "start": start, "seconds": 0} | dict.fromkeys(figures, 0)
        )

    def add(self, tally: Tally, reply: Reply) -> None:
        if not self._requests:
            self.begin_request(reply.start)
        request, model = self._requests[-1], tally.place(reply.model)
        share = tally.shares[model]
        request["reasoning_tokens"] += (tokens := share.add(reply))
        request["replies"] += not reply.totals_replies
        request["hidden_blocks"] += reply.hidden_blocks
        request["tool_calls"] += len(reply.tools)
        request["seconds"] = round(max(request["seconds"], reply.end - request["start"]), 3)
        if tokens or reply.blocks:
            self._calls_after_thinking += len(reply.tools)
        examine(reply)
        for block in reply.blocks:
            if block.chars:
                self._add_block(request, model, block)

        where = {"model": model, "request": request["request"], "block": len(self._blocks) or None, "at": reply.end}
        if (level := level_of(self._rules, share)) > self._levels[model]:
            self._levels[model] = level
            reached = rules_at(self._rules, share, level)
            figure = "; ".join(rule.describe(share, level) for rule in reached)
            self._steps.append(
                {"level": level.name, "rules": [rule.name for rule in reached], "figure": figure} | where
            )
        watch = self._watches[model]
        self._trouble += [{"kind": kind, "cause": watch.found[kind]} | where for kind in watch.watch(reply)]

    def _add_block(self, request: Json, model: str, block: Block) -> None:
        request["blocks"] += 1
        request["chars"] += block.chars
        request["avg_block"] = request["chars"] / request["blocks"]
        request["max_block"] = max(request["max_block"], block.chars)
        self._blocks.append(
            {
                "block": len(self._blocks) + 1,
                "request": request["request"],
                "model": model,
                "chars": block.chars,
                "seconds": round(block.end - block.start, 3) if 0 < block.start <= block.end else None,
                "repeats": block.repeats,
                "hints": cue_density(block.text) if block.chars >= LARGE_BLOCK_CHARS else None,
            }
        )

    def as_json(self) -> Json:
        calls = sum(request["tool_calls"] for request in self._requests)
        return {
            "thinking_before_tool_calls": self._calls_after_thinking / calls if calls else None,
            "requests": self._requests,
            "steps": self._steps,
            "trouble": self._trouble,
            "largest_blocks": heapq.nlargest(LARGEST_BLOCKS, self._blocks, key=lambda block: block["chars"]),
            "timeline": [{key: block[key] for key in ("block", "request", "model", "chars")} for block in self._blocks],
        }


def shape_of(tally: Tally, rules: Rules) -> str | None:
    """An incident's own shape; for a milder session, that of the rules at its level."""
    shapes = {shape for shape, holds in (("deep", tally.deep), ("wide", tally.wide)) if holds}
    level = level_of(rules, *tally.shares.values())
    shapes = shapes or {rule.shape for share in tally.shares.values() for rule in rules_at(rules, share, level)}
    return " and ".join(sorted(shapes)) or None
