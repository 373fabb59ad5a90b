"""Commands that read the logs and print."""

import math
import os
from argparse import Namespace
from functools import partial
from pathlib import Path

from otel_overthink.agents import AGENTS
from otel_overthink.config.file import Config, load_config
from otel_overthink.config.locations import default_state_dir
from otel_overthink.count.comparison import group_sessions
from otel_overthink.count.session import SessionState
from otel_overthink.errors import UserError
from otel_overthink.names import aliased_model, label
from otel_overthink.records import SPAN_AGENT
from otel_overthink.report import store
from otel_overthink.report.output import print_csv, print_json, print_text
from otel_overthink.report.sessions import Selection, find_session, read_history, session_json
from otel_overthink.sources.history import read_requests


def scan(args: Namespace) -> None:
    config = load_config(args.config, preset=args.preset)
    selection, states = _selection(args, config), _sessions(args, config)
    chosen = list(filter(selection.takes, states))
    groups = group_sessions(chosen, args.by, selection.takes_model)
    if args.json:
        result = {"sessions": [session_json(state, config.rules) for state in chosen]}
        by_model = groups if args.by == ["model"] else group_sessions(chosen, ["model"], selection.takes_model)
        result["models"] = [group.as_json() for group in by_model]
        if by_model is not groups:
            result["groups"] = [group.as_json() for group in groups]
        print_json(result)
    elif args.csv:
        print_csv([session_json(s, config.rules) for s in chosen] if args.sessions else [g.as_json() for g in groups])
    else:
        from otel_overthink.report.scan_tables import print_scan

        print_scan(groups, chosen, [state.session.id for state in states], config.rules, args.top)


def inspect(args: Namespace) -> None:
    from otel_overthink.report.inspect import block_text, session_details
    from otel_overthink.report.inspect_tables import print_details

    config = load_config(args.config, preset=args.preset)
    is_path, folder = args.session != "last" and os.path.exists(args.session), _store(args)
    results = [] if folder else read_history([Path(args.session), *args.paths] if is_path else args.paths, config)
    if not (folder or is_path or args.paths) and store.exists(default_state_dir()):
        folder = default_state_dir()
    if state := find_session(
        [state for result in results for state in result.sessions], None if is_path else args.session
    ):
        logs = next(result.logs for result in results if any(other is state for other in result.sessions))
        requests = read_requests(logs, config, state.key)
    elif folder and (state := find_session(store.sessions(folder), args.session)):
        if args.block:
            raise UserError("--block needs the session's log: the store keeps no text")
        requests = store.requests(folder, state)
    else:
        about = "" if is_path or args.session == "last" else f" whose id starts with {args.session!r}, and no such file"
        raise UserError(f"found no session{label(about)}; `otel-overthink scan` lists the ids")
    if not args.block:
        details = session_details(state, requests, config)
        print_json(details) if args.json else print_details(details, config.rules)
    elif (text := block_text(requests, args.block)) is None:
        raise UserError(f"--block {args.block}: the session has {state.tally.blocks:,} readable blocks")
    elif args.json:
        print_json({"id": state.session.id, "block": args.block, "text": text.encode(errors="replace").decode()})
    else:
        print_text(text)


def calibrate(args: Namespace) -> None:
    from otel_overthink.report import calibration

    config = load_config(args.config, preset=args.preset)
    selection = _selection(args, config)
    chosen = filter(selection.takes, _sessions(args, config))
    models = [(name, model) for state in chosen for name, model in state.models.items() if selection.takes_model(name)]
    baseline = [aliased_model(model, config.aliases) for names in args.baseline for model in names.split(",")]
    (print_json if args.json else calibration.print_calibration)(calibration.calibrate(models, baseline, config.rules))


def savings(args: Namespace) -> None:
    from otel_overthink.report import savings as report
    from otel_overthink.report.savings import print_savings

    config = load_config(args.config)
    selection = _selection(args, config)
    scenarios = report.scenarios_for(config.roles, sorted(set(args.budget or report.DEFAULT_BUDGETS)))
    if folder := _store(args):
        spent = report.add_up(store.replay(folder, config, selection), scenarios)
    else:
        results = read_history(args.paths, config, partial(report.add_up, scenarios=scenarios))
        chosen = {state.key for result in results for state in result.sessions if selection.takes(state)}
        spent = {key: one for result in results for key, one in result.folded.items() if key[0] in chosen}
    spent = {key: one for key, one in spent.items() if selection.takes_model(key[3])}
    (print_json if args.json else print_savings)(report.savings(spent, scenarios, config.prices, args.price))


def sources(args: Namespace) -> None:
    from otel_overthink.report.sources import describe_sources, print_sources

    found = describe_sources(args.paths, load_config(args.config))
    if args.json:
        print_json({"sources": found})
    else:
        print_sources(found)


def _store(args: Namespace) -> Path | None:
    """The store's folder, if the report is to come from there."""
    if (args.store or args.state_dir) and args.paths:
        raise UserError("read either a PATH or the store, not both")
    return args.state_dir or (default_state_dir() if args.store else None)


def _sessions(args: Namespace, config: Config) -> list[SessionState]:
    if folder := _store(args):
        states = store.sessions(folder)
    else:
        states = [state for result in read_history(args.paths, config) for state in result.sessions]
    return sorted(states, key=lambda state: (state.start, state.session.id))


def _selection(args: Namespace, config: Config) -> Selection:
    known = [*(agent.name for agent in AGENTS), SPAN_AGENT]
    if SPAN_AGENT in args.agent and not _store(args):
        raise UserError(f"--agent {SPAN_AGENT}: received spans are in no log; add --store")
    if unknown := [name for name in args.agent if name not in known]:
        raise UserError(f"--agent {unknown[0]}: choose from {', '.join(known)}")
    models = [aliased_model(model, config.aliases) for model in args.model]
    return Selection(args.agent, models, args.project, args.since or 0, args.until or math.inf)
