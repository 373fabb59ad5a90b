"""Each session's figures, from a cold read."""

from array import array
from dataclasses import dataclass, field
from typing import Any

from otel_overthink.core.records import Reply
from otel_overthink.core.rules import Rules, level_of
from otel_overthink.core.tally import Tally
from otel_overthink.sources.survey import Counted


@dataclass(slots=True)
class Summary:
    tally: Tally
    sizes: dict[str, "array[int]"] = field(default_factory=dict)  # of each model's readable blocks
    effort_tokens: dict[str, dict[str, int]] = field(default_factory=dict)  # by model, then effort

    @property
    def effort(self) -> str:
        """The effort under which the main model thought most."""
        efforts = self.effort_tokens.get(self.tally.main_model or "", {})
        return max(efforts, key=efforts.__getitem__, default="")

    def as_json(self, rules: Rules) -> dict[str, Any]:
        tally, session = self.tally, self.tally.session
        return {
            "agent": session.agent,
            "id": session.id,
            "parent_id": session.parent_id,
            "models": list(tally.shares),
            "blocks": tally.total("blocks"),
            "chars": tally.total("chars"),
            "max_block": tally.max_block,
            "hidden_blocks": tally.total("hidden_blocks"),
            "reasoning_tokens": tally.total("tokens"),
            "tool_calls": tally.total("tool_calls"),
            "user_turns": tally.user_turns,
            "level": level_of(rules, *tally.shares.values()).name,
            "incident": tally.incident,
            "model": tally.main_model,
            "effort": self.effort or None,
            "project": session.project or None,
            "replies": tally.total("replies"),
            "thinking_seconds": round(tally.total("seconds"), 3) or None,
            "start": round(tally.start, 3),
            "end": round(tally.end, 3),
        }


def summarise(counted: Counted) -> list[Summary]:
    summaries: dict[int, Summary] = {}
    current = model = None
    for tally, record in counted:
        if tally is not current:
            current, model = tally, None
            summary = summaries.get(id(tally)) or summaries.setdefault(id(tally), Summary(tally))
        if type(record) is not Reply:
            tally.user_turns += 1
            continue
        if record.model != model:
            model = record.model
            name = tally.place(model)
            share, sizes = tally.shares[name], summary.sizes.setdefault(name, array("I"))
            efforts = summary.effort_tokens.setdefault(name, {})
        if tokens := share.add(record):
            efforts[record.effort] = efforts.get(record.effort, 0) + tokens
            for block in record.blocks:
                if block.chars:
                    sizes.append(block.chars)
    return list(summaries.values())
