"""`compare`: two sets of replies, and whether the data can tell them apart."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from otel_overthink.count.comparison import Part, rates
from otel_overthink.count.intervals import Estimate, difference
from otel_overthink.count.tally import Tally
from otel_overthink.names import duration
from otel_overthink.records import Session
from otel_overthink.report.terminal import console, count, heading, money, note, number, percent, print_table

Json = dict[str, Any]
_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "tokens_per_reply": ("tokens per reply", number),
    "seconds_per_reply": ("time per reply", duration),
    "money_per_reply": ("money per reply", money),
    "tokens_per_request": ("tokens per request", number),
    "seconds_per_request": ("time per request", duration),
    "money_per_request": ("money per request", money),
    "heavy_rate": ("heavy replies", percent),
}


def period_around(at: float, moment: float) -> str:
    return "before" if at < moment else "after"


def compare(sides: Mapping[str, Iterable[Part]], prices: Mapping[str, float]) -> Json:
    """Takes two sides by name. Differences are the second less the first."""
    about, found = [], []
    for name, parts in sides.items():
        tallies: defaultdict[Session, Tally] = defaultdict(Tally)
        for part in parts:
            tallies[part.session].include(part.tally.priced(part.model, prices))
        total = Tally.total(tallies.values())
        counts = {"sessions": len(tallies), "replies": total.replies, "requests": total.requests}
        about.append({"name": name, **counts, "measurement": total.measurement})
        found.append(rates(list(tallies.values())))
    measures: Json = {}
    for name in _MEASURES:
        first, second = (side[name] for side in found)
        if first and second:
            first, second = _unless_zero(first, second, about[0]), _unless_zero(second, first, about[1])
        change = difference(first, second) if first and second else None
        verdict = "more" if change and change.low > 0 else "less" if change and change.high < 0 else "cannot tell"
        estimates = {"first": first, "second": second, "difference": change}
        measures[name] = {key: one and one._asdict() for key, one in estimates.items()} | {"verdict": verdict}
    return {
        "first": about[0],
        "second": about[1],
        "verdict": measures["tokens_per_reply"]["verdict"],
        "measures": measures,
    }


def _unless_zero(own: Estimate, other: Estimate, side: Json) -> Estimate:
    """By the rule of three, up to 3 in N sessions may think as the other side does, although N showed none."""
    return own if own.high else Estimate(0, 0, other.value * 3 / side["sessions"])


def print_comparison(result: Json) -> None:
    out, sides, main = console(), (result["first"], result["second"]), result["measures"]["tokens_per_reply"]
    first, second = (side["name"] for side in sides)
    if not main["difference"]:
        unknown = first if not main["first"] else second
        heading(out, f"The data cannot tell: the thinking of {unknown} is unmeasured.", first=True)
    else:
        tokens = f"{number(main['second']['value'])} against {number(main['first']['value'])} tokens per reply"
        if result["verdict"] == "cannot tell":
            heading(out, f"The data cannot tell {second} from {first}: {tokens}.", first=True)
            out.print("Sessions differ so much among themselves that chance could explain this. More would help.")
        else:
            heading(out, f"{second} has {result['verdict']} thinking than {first}: {tokens}.", first=True)
    rows = [["sessions", *(number(side["sessions"]) for side in sides), "", "", ""]]
    rows += [[name, *(number(side[name]) for side in sides), "", "", ""] for name in ("replies", "requests")]
    for name, (title, show) in _MEASURES.items():
        measure = result["measures"][name]
        if measure["first"] or measure["second"]:
            values = [show(measure[side]["value"]) if measure[side] else "-" for side in ("first", "second")]
            change = [f"{'-' if one < 0 else '+'}{show(abs(one))}" for one in (measure["difference"] or {}).values()]
            rows.append([title, *values, "".join(change[:1]), " to ".join(change[1:]), measure["verdict"]])
    out.print()
    print_table(out, ["thinking", first, second, "difference", "95% range", ""], rows)
    for side in sides:
        if side["measurement"] != "measured":
            note(out, f"{side['name']}: {side['measurement']}, in {count(side['sessions'], 'session')}")
    note(out, "The two may have had different tasks, and this does not measure the quality of answers.")
