"""Replays replies under other policies, and adds up the thinking that each would have cut."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from otel_overthink.count.events import Event, RepliesEnded
from otel_overthink.count.phases import NO_PHASE, PHASES, Role
from otel_overthink.report.terminal import console, duration, heading, note, number, percent, print_table

Json = dict[str, Any]
DEFAULT_BUDGETS = (512, 2_048, 8_192)
CAVEAT = (
    "This is an upper bound, and it does not measure answer quality: "
    "a model that thinks less may answer worse, or need more replies."
)
MAX_NAMED_MODELS = 5


class Scenario(NamedTuple):
    """A policy to try."""

    name: str
    roles: Mapping[str, Role] = {}
    others: Role = Role()


def scenarios_for(roles: Mapping[str, Role], budgets: Iterable[int]) -> list[Scenario]:
    return [
        *([Scenario("configured policy", roles)] if roles else []),
        *(Scenario(f"budget {budget}", others=Role(budget=budget)) for budget in budgets),
        Scenario("no thinking while executing", others=Role(phases=("plan", "summary"))),
    ]


class Thinking:
    """What one role and model spent in one phase, and then what each scenario would have cut of it."""

    def __init__(self, scenarios: int) -> None:
        self.replies = 0
        self.tokens, self.seconds = [0] * (1 + scenarios), [0.0] * (1 + scenarios)


Spent = dict[tuple[int, str, str, str], Thinking]  # by session, role, phase and model


def add_up(events: Iterable[Event], scenarios: Sequence[Scenario]) -> Spent:
    spent: Spent = {}
    for turn, phased in ((event.turn, event.phased) for event in events if type(event) is RepliesEnded):
        roles = [scenario.roles.get(turn.role, scenario.others) for scenario in scenarios]
        for phase, usage in phased:
            if (found := spent.get(key := (turn.session, turn.role, phase, usage.model))) is None:
                found = spent[key] = Thinking(len(scenarios))
            found.replies += phase != NO_PHASE
            if usage.tokens:
                for index, cut in enumerate([usage.tokens, *(role.excess(phase, usage.tokens) for role in roles)]):
                    found.tokens[index] += cut
                    found.seconds[index] += usage.seconds * cut / usage.tokens
    return spent


def savings(
    spent: Spent, scenarios: Sequence[Scenario], prices: Mapping[str, float], other_price: float | None
) -> Json:
    Priced = list[tuple[Thinking, float | None]]
    cells: defaultdict[tuple[str, str], Priced] = defaultdict(list)
    unpriced = set()
    for (_, role, phase, model), thinking in spent.items():
        cells[role, phase].append((thinking, price := prices.get(model, other_price)))
        if price is None and thinking.tokens[0]:
            unpriced.add(model)

    def figures(priced: Priced, index: int) -> Json:
        tokens, whole = (sum(thinking.tokens[at] for thinking, _ in priced) for at in (index, 0))
        costs = [thinking.tokens[index] * price / 1e6 for thinking, price in priced if price is not None]
        return {
            "tokens": tokens,
            "seconds": round(sum(thinking.seconds[index] for thinking, _ in priced), 3),
            "money": round(sum(costs), 6) if costs else None,
        } | ({"share": tokens / whole if whole else 0} if index else {"replies": sum(t.replies for t, _ in priced)})

    def section(index: int) -> Json:
        order = sorted(cells, key=lambda cell: (cell[0], (*PHASES, NO_PHASE).index(cell[1])))
        rows = [{"role": role, "phase": phase} | figures(cells[role, phase], index) for role, phase in order]
        return figures([one for priced in cells.values() for one in priced], index) | {"rows": rows}

    return {
        "sessions": len({session for session, *_ in spent}),
        "spent": section(0),
        "scenarios": [{"name": scenario.name} | section(index) for index, scenario in enumerate(scenarios, 1)],
        "unpriced_models": sorted(unpriced),
        "note": CAVEAT,
    }


def print_savings(result: Json) -> None:
    out, spent = console(), result["spent"]
    if not spent["tokens"]:
        out.print("No thinking was found. `sources` shows where it looks, and --store replays received spans.")
        return
    heading(out, f"Thinking in {result['sessions']:,} session{'s' * (result['sessions'] > 1)}", first=True)
    rows = [*spent["rows"], spent | {"role": "all", "phase": ""}]
    print_table(
        out,
        ["role", "phase", "replies", "tokens", "time", "money"],
        [[row["role"], row["phase"], number(row["replies"]), *_amounts(row)] for row in rows],
        names=2,
    )
    heading(out, "What would have been saved")
    saved = []
    for scenario in result["scenarios"]:
        parts = [row | {"name": f"  {row['role']}, {row['phase']}"} for row in scenario["rows"] if row["tokens"]]
        saved += [[row["name"], percent(row["share"]), *_amounts(row)] for row in (scenario, *parts)]
    print_table(out, ["with", "share", "tokens", "time", "money"], saved)
    out.print(f"\n{result['note']}")
    if unpriced := result["unpriced_models"]:
        names = ", ".join(unpriced[:MAX_NAMED_MODELS]) + " and others" * (len(unpriced) > MAX_NAMED_MODELS)
        note(out, f"Money leaves out {names}: set policy.prices in the config, or pass --price.")


def _amounts(row: Json) -> list[str]:
    money = "-" if row["money"] is None else f"{row['money']:,.{4 if row['money'] < 1 else 2}f}"
    return [number(row["tokens"]), duration(row["seconds"]), money]
