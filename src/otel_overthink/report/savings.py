"""Replays replies under other policies, and adds up the thinking that each would have cut."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from otel_overthink.core.phases import NO_PHASE, PHASES, Phased, Phaser
from otel_overthink.core.records import Reply
from otel_overthink.core.roles import Role
from otel_overthink.core.tally import Tally
from otel_overthink.sources.survey import Counted

Json = dict[str, Any]
DEFAULT_BUDGETS = (512, 2_048, 8_192)
CAVEAT = (
    "This is an upper bound, and it does not measure answer quality: "
    "a model that thinks less may answer worse, or need more replies."
)


class Scenario(NamedTuple):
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


class Replay:
    """One session, fed in order."""

    def __init__(self, tally: Tally, scenarios: Sequence[Scenario], planning_tools: frozenset[str]) -> None:
        self.tally, self.role = tally, tally.session.agent
        self.thinking: dict[tuple[str, str, str], Thinking] = {}  # by role, phase and model
        self._scenarios, self._planning_tools, self._phaser = scenarios, planning_tools, Phaser()

    def add(self, reply: Reply) -> None:
        self._count(self._phaser.add(reply, self._planning_tools))

    def end_turn(self) -> None:
        self._count(self._phaser.close())

    def _count(self, phased: Phased) -> None:
        for phase, spend in phased:
            if (found := self.thinking.get(key := (self.role, phase, spend.model))) is None:
                found = self.thinking[key] = Thinking(len(self._scenarios))
            found.replies += phase != NO_PHASE
            if spend.tokens:
                roles = (scenario.roles.get(self.role, scenario.others) for scenario in self._scenarios)
                for index, cut in enumerate([spend.tokens, *(role.excess(phase, spend.tokens) for role in roles)]):
                    found.tokens[index] += cut
                    found.seconds[index] += spend.seconds * cut / spend.tokens


def replay_logs(counted: Counted, scenarios: Sequence[Scenario], planning_tools: frozenset[str]) -> list[Replay]:
    replays: dict[int, Replay] = {}
    for tally, record in counted:
        replay = replays.get(id(tally)) or replays.setdefault(id(tally), Replay(tally, scenarios, planning_tools))
        if isinstance(record, Reply):
            tally.shares[tally.place(record.model)].add(record)
            replay.add(record)
        else:
            replay.end_turn()
    for replay in replays.values():
        replay.end_turn()
    return list(replays.values())


def savings(
    replays: Sequence[Replay], scenarios: Sequence[Scenario], prices: Mapping[str, float], other_price: float | None
) -> Json:
    Priced = list[tuple[Thinking, float | None]]
    cells: defaultdict[tuple[str, str], Priced] = defaultdict(list)
    unpriced = set()
    for replay in replays:
        for (role, phase, model), thinking in replay.thinking.items():
            cells[role, phase].append((thinking, price := prices.get(model, other_price)))
            if price is None and thinking.tokens[0]:
                unpriced.add(model)

    def figures(priced: Priced, index: int) -> Json:
        tokens, spent = (sum(thinking.tokens[at] for thinking, _ in priced) for at in (index, 0))
        costs = [thinking.tokens[index] * price / 1e6 for thinking, price in priced if price is not None]
        return {
            "tokens": tokens,
            "seconds": round(sum(thinking.seconds[index] for thinking, _ in priced), 3),
            "money": round(sum(costs), 6) if costs else None,
        } | ({"share": tokens / spent if spent else 0} if index else {"replies": sum(t.replies for t, _ in priced)})

    def section(index: int) -> Json:
        order = sorted(cells, key=lambda cell: (cell[0], (*PHASES, NO_PHASE).index(cell[1])))
        rows = [{"role": role, "phase": phase} | figures(cells[role, phase], index) for role, phase in order]
        return figures([one for priced in cells.values() for one in priced], index) | {"rows": rows}

    return {
        "sessions": len(replays),
        "spent": section(0),
        "scenarios": [{"name": scenario.name} | section(index) for index, scenario in enumerate(scenarios, 1)],
        "unpriced_models": sorted(unpriced),
        "note": CAVEAT,
    }
