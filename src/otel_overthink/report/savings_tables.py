"""`savings` for a person."""

from otel_overthink.report.savings import Json
from otel_overthink.report.terminal import console, duration, heading, note, number, percent, print_table

MAX_NAMED_MODELS = 5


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
