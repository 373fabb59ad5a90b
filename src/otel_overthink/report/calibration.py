"""`calibrate`: thresholds from the user's own history."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

from msgspec.structs import replace

from otel_overthink.core.comparison import percentile
from otel_overthink.core.errors import UserError
from otel_overthink.core.rules import Level, Rule, Rules, level_of
from otel_overthink.core.tally import Share
from otel_overthink.report import terminal
from otel_overthink.report.selection import matches
from otel_overthink.report.sessions import Summary
from otel_overthink.report.terminal import heading, note, number, print_table

Json = dict[str, Any]
FEWEST_SESSIONS = 20
# Of sessions, not of blocks: what a person feels is how many sessions ping.
PERCENTILES = {Level.warn: 90, Level.alert: 95, Level.critical: 99}
SHOWN = (50, 90, 95, 99)
STEP = 1.25  # the least ratio between two levels
_NEEDS_TEXT = ("block_chars", "session_blocks", "session_chars")


def calibrate(summaries: Sequence[Summary], baseline: Sequence[str], rules: Rules) -> Json:
    by_model: defaultdict[str, list[Share]] = defaultdict(list)
    for summary in summaries:
        for model, share in summary.tally.shares.items():
            if share.tokens:
                by_model[model].append(share)
    if missing := [pattern for pattern in baseline if not any(matches(model, [pattern]) for model in by_model)]:
        raise UserError(f"--baseline {missing[0]}: no such model in this history; it has {', '.join(sorted(by_model))}")
    normal = sorted(model for model in by_model if not baseline or matches(model, baseline))
    shares = [share for model in normal for share in by_model[model]]
    if len(shares) < FEWEST_SESSIONS:
        raise UserError(
            f"too little history to calibrate: {len(shares)} sessions with thinking, and it takes {FEWEST_SESSIONS}. "
            "Keep the thresholds as they are for now"
        )

    samples = {
        name: sorted(rule.value(share) for share in shares if share.blocks or name not in _NEEDS_TEXT)
        for name, rule in rules.items()
    }
    proposal = {name: _propose(rule, samples[name]) for name, rule in rules.items()}
    sizes = sorted(chain.from_iterable(summary.sizes.get(model, ()) for summary in summaries for model in normal))

    def flagged(these: Rules) -> Json:
        return {m: sum(level_of(these, s) > Level.ok for s in own) / len(own) for m, own in sorted(by_model.items())}

    return {
        "baseline": normal,
        "sessions": {model: len(own) for model, own in sorted(by_model.items())},
        "block_percentiles": {f"p{p}": percentile(sizes, p) for p in SHOWN},
        "rules": {
            name: {
                "sessions": len(samples[name]),
                "percentiles": {f"p{p}": percentile(samples[name], p) for p in SHOWN},
                "current": _limits(rule),
                "proposed": _limits(proposal[name]),
                "flagged_today": flagged({name: rule}),
                "flagged_proposed": flagged({name: proposal[name]}),
            }
            for name, rule in rules.items()
        },
        "flagged_today": flagged(rules),
        "flagged_proposed": flagged(proposal),
        "toml": "\n".join(map(_toml, proposal.values())),
    }


def _propose(rule: Rule, ordered: list[int]) -> Rule:
    if len(ordered) < FEWEST_SESSIONS:
        return rule
    thresholds, floor = {}, 0.0
    for level in rule.thresholds:
        thresholds[level] = _round_up(max((percentile(ordered, PERCENTILES[level]) or 0) + 1, floor))
        floor = thresholds[level] * STEP
    return replace(rule, thresholds=thresholds)


def _round_up(value: float) -> int:
    """To two significant digits."""
    unit: int = 10 ** max(len(str(int(value))) - 2, 0)
    return math.ceil(value / unit) * unit


def _limits(rule: Rule) -> dict[str, int]:
    return {level.name: limit for level, limit in rule.thresholds.items()}


def _toml(rule: Rule) -> str:
    lines = [f"{level.name} = {rule.thresholds.get(level, 'false')}" for level in PERCENTILES]
    lines += [f"min_chars = {rule.min_chars}"] if rule.min_chars else []
    return "\n".join([f"[rules.{rule.name}]", *lines, ""])


def print_calibration(result: Json) -> None:
    """The tables are TOML comments, so the whole output can be saved as a config."""
    out = terminal.console(margin=2)
    with out.capture() as tables:
        heading(out, f"Percentiles of the sessions of {', '.join(result['baseline'])}", first=True)
        rows = [
            [name, *map(number, [rule["sessions"], *rule["percentiles"].values()])]
            for name, rule in result["rules"].items()
        ]
        rows.append(["(single blocks)", "", *map(number, result["block_percentiles"].values())])
        print_table(out, ["rule", "sessions", *(f"p{p}" for p in SHOWN)], rows)
        note(out, "proposed: warn above p90, alert above p95, critical above p99")
        if kept := [name for name, rule in result["rules"].items() if rule["sessions"] < FEWEST_SESSIONS]:
            note(out, f"kept as they are, with too few readable sessions: {', '.join(kept)}")
        heading(out, "Sessions flagged, in %: today > proposed")
        parts = [*result["rules"].values(), result]
        rows = [
            [
                f"{model} ({count})",
                *(
                    f"{part['flagged_today'][model] * 100:.0f}>{part['flagged_proposed'][model] * 100:.0f}"
                    for part in parts
                ),
            ]
            for model, count in result["sessions"].items()
        ]
        print_table(
            out, ["model (sessions)", *(name.replace("_", "\n") for name in result["rules"]), "any\nrule"], rows
        )
    for line in tables.get().splitlines():
        print(f"# {line}".rstrip())
    print(f"\n{result['toml']}", end="")
