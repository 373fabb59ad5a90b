"""Commands that read the logs and print."""

import math
import os
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from otel_overthink.agents import AGENTS
from otel_overthink.core.config import Config, default_state_dir, load_config
from otel_overthink.core.errors import UserError
from otel_overthink.core.names import aliased_model
from otel_overthink.core.records import SPAN_AGENT
from otel_overthink.report.groups import group_sessions
from otel_overthink.report.history import read_history
from otel_overthink.report.output import print_csv, print_json, print_text
from otel_overthink.report.selection import Selection
from otel_overthink.report.sessions import Summary, summarise
from otel_overthink.sources.survey import read_together


def scan(args: Namespace) -> None:
    config = load_config(args.config, preset=args.preset)
    selection = _selection(args, config)
    summaries = _summaries(args, config)
    chosen = [summary for summary in summaries if selection.takes(summary.tally)]
    groups = group_sessions(chosen, args.by)
    if args.json:
        result = {"sessions": [summary.as_json(config.rules) for summary in chosen]}
        by_model = groups if args.by == ["model"] else group_sessions(chosen, ["model"])
        result["models"] = [group.as_json() for group in by_model]
        if by_model is not groups:
            result["groups"] = [group.as_json() for group in groups]
        print_json(result)
    elif args.csv:
        print_csv([s.as_json(config.rules) for s in chosen] if args.sessions else [g.as_json() for g in groups])
    else:
        from otel_overthink.report.scan_tables import print_scan

        print_scan(groups, chosen, [summary.tally.session.id for summary in summaries], config.rules, args.top)


def inspect(args: Namespace) -> None:
    from otel_overthink.report.lookup import find_session
    from otel_overthink.report.story import block_text, shape_of, tell

    config = load_config(args.config, preset=args.preset)
    is_path = args.session != "last" and (os.path.exists(args.session) or os.sep in args.session)
    results = read_history([Path(args.session), *args.paths] if is_path else args.paths, config, summarise)
    summary = find_session(
        [summary for result in results for summary in result.value], None if is_path else args.session
    )
    logs = next(result.logs for result in results if any(other is summary for other in result.value))
    session = summary.tally.session
    if args.block:
        text = block_text(read_together(logs, config.aliases), session, args.block)
        if text is None:
            raise UserError(f"--block {args.block}: the session has {summary.tally.total('blocks'):,} readable blocks")
        if args.json:
            print_json({"id": session.id, "block": args.block, "text": text.encode(errors="replace").decode()})
        else:
            print_text(text)
        return
    story = summary.as_json(config.rules) | {"shape": shape_of(summary.tally, config.rules)}
    story |= tell(read_together(logs, config.aliases), session, config.rules)
    if args.json:
        print_json(story)
    else:
        from otel_overthink.report.story_tables import print_story

        print_story(story, config.rules)


def calibrate(args: Namespace) -> None:
    from otel_overthink.report import calibration

    config = load_config(args.config, preset=args.preset)
    selection = _selection(args, config)
    chosen = [summary for summary in _summaries(args, config) if selection.takes(summary.tally)]
    baseline = [aliased_model(model, config.aliases) for models in args.baseline for model in models.split(",")]
    result = calibration.calibrate(chosen, baseline, config.rules)
    if args.json:
        print_json(result)
    else:
        calibration.print_calibration(result)


def savings(args: Namespace) -> None:
    from otel_overthink.report import savings as report
    from otel_overthink.report.savings_store import replay_store
    from otel_overthink.report.savings_tables import print_savings

    config = load_config(args.config)
    from_store = args.store or args.state_dir
    selection = _selection(args, config, also=[SPAN_AGENT] if from_store else [])
    scenarios = report.scenarios_for(config.roles, sorted(set(args.budget or report.DEFAULT_BUDGETS)))
    if not from_store:
        fold = partial(report.replay_logs, scenarios=scenarios, planning_tools=config.planning_tools)
        replays = [replay for result in read_history(args.paths, config, fold, quick=False) for replay in result.value]
    elif args.paths:
        raise UserError("replay either a PATH or the store, not both")
    else:
        replays = replay_store(args.state_dir or default_state_dir(), scenarios, config.planning_tools)
    chosen = [replay for replay in replays if replay.thinking and selection.takes(replay.tally)]
    (print_json if args.json else print_savings)(report.savings(chosen, scenarios, config.prices, args.price))


def sources(args: Namespace) -> None:
    from otel_overthink.report.sources import describe_sources, print_sources

    found = describe_sources(args.paths, load_config(args.config))
    if args.json:
        print_json({"sources": found})
    else:
        print_sources(found)


def _summaries(args: Namespace, config: Config) -> list[Summary]:
    found = [summary for result in read_history(args.paths, config, summarise) for summary in result.value]
    return sorted(found, key=lambda summary: (summary.tally.start, summary.tally.session.id))


def _selection(args: Namespace, config: Config, *, also: Sequence[str] = ()) -> Selection:
    known = [*(agent.name for agent in AGENTS), *also]
    if SPAN_AGENT in args.agent and SPAN_AGENT not in known:
        raise UserError(f"--agent {SPAN_AGENT}: received spans are in no log; see the live page, or `savings --store`")
    if unknown := [name for name in args.agent if name not in known]:
        raise UserError(f"--agent {unknown[0]}: choose from {', '.join(known)}")
    models = [aliased_model(model, config.aliases) for model in args.model]
    return Selection(args.agent, models, args.project, args.since or 0, args.until or math.inf)
