"""One line for tmux or an agent's status line. It asks the running collector, and imports little."""

import json
from argparse import Namespace
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from otel_overthink.config.file import load_config
from otel_overthink.config.locations import ServerInfo, default_state_dir, read_server_info
from otel_overthink.count.rules import Level
from otel_overthink.errors import UserError
from otel_overthink.names import undated

TIMEOUT_SECONDS = 2


def status(args: Namespace) -> None:
    config = load_config(args.config)
    asked, left = (args.listen or config.listen).url, read_server_info(args.state_dir or default_state_dir())
    answer = _ask(left if left and (not args.listen or left.url == asked) else ServerInfo(asked, config.token))
    sessions = [s for s in (answer or {}).get("sessions", []) if s["id"].startswith(args.session)]
    unmuted = [session for session in sessions if not session["muted"]]
    raised = [session for session in unmuted if session["level"] != "ok"]  # the most urgent first
    unmeasured = [session for session in sessions if session.get("how_to_measure")]
    down = [source["agent"] for source in (answer or {}).get("sources", []) if not source["up"]]
    worst = raised[0] if raised else None
    if args.json:
        level = max((one["level"] for one in raised), key=lambda name: Level[name], default="ok" if answer else None)
        found = {"running": bool(answer), "level": level, "active": len(sessions), "worst": worst}
        found["unreadable"] = down
        print(json.dumps(found | {"urgency": worst and worst.get("urgency"), "unmeasured": len(unmeasured)}))
        return
    if not answer:
        line = "off (not running)"
    elif worst:
        line = _describe(worst) + (f" (+{len(raised) - 1} more)" if raised[1:] else "")
        line += f"; {len(unmeasured)} unmeasured" if unmeasured else ""
    elif unmeasured:
        line = f"{len(unmeasured)} of {len(sessions)} active unmeasured; to measure, {unmeasured[0]['how_to_measure']}"
    elif down:
        line = f"{len(sessions)} active"
    else:
        line = f"ok, {len(sessions)} active" if answer["ready"] else "reading history"
    line += f"; cannot read the logs of {', '.join(down)} (see `sources`)" if down else ""
    # tmux takes # as the start of a style or a format.
    print(f"overthink: {line}".replace("#", "_"))


def _describe(session: dict[str, Any]) -> str:
    urgent = [one for one in session["shares"] if one.get("urgency") == session.get("urgency")]
    model = max(urgent, key=lambda one: Level[one["level"]])
    parts = [model["level"].upper(), "(long session)" * (model.get("urgency") == "low"), undated(model["model"])]
    parts += [session["project"] and f"in {session['project']}"]
    parts += [model["figure"] and f"- {model['figure'].partition(' (')[0]}"]
    parts += ["(estimated)" * (model.get("measurement") == "estimated")]
    line = " ".join(filter(None, parts))
    if better := session.get("improvement"):
        now = f"effort {better['effort']}" if better["model"] == model["model"] else undated(better["model"])
        line += (
            f"; the switch to {now} worked: {better['tokens_before']:,} to {better['tokens_after']:,} tokens a reply"
        )
    return line


def _ask(server: ServerInfo) -> dict[str, Any] | None:
    try:
        with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/api/sessions", headers={"Authorization": f"Bearer {server.token}"})
            response = connection.getresponse()
            if response.status != 200:
                raise UserError(f"{server.url} answered {response.status} {response.reason}")
            answer: dict[str, Any] = json.load(response)
            return answer
    except (OSError, HTTPException, ValueError):
        return None
