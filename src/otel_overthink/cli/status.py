"""One line for tmux or an agent's status line. It asks the running collector, and imports little."""

import json
from argparse import Namespace
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import Any

from otel_overthink.config.file import load_config
from otel_overthink.config.locations import ServerInfo, default_state_dir, read_server_info
from otel_overthink.errors import UserError

TIMEOUT_SECONDS = 2


def status(args: Namespace) -> None:
    config = load_config(args.config)
    asked, left = (args.listen or config.listen).url, read_server_info(args.state_dir or default_state_dir())
    answer = _ask(left if left and (not args.listen or left.url == asked) else ServerInfo(asked, config.token))
    sessions = [s for s in (answer or {}).get("sessions", []) if s["id"].startswith(args.session)]
    unmuted = [session for session in sessions if not session["muted"]]
    worst = unmuted[0] if unmuted and unmuted[0]["level"] != "ok" else None
    if args.json:
        level = worst["level"] if worst else "ok" if answer else None
        print(json.dumps({"running": bool(answer), "level": level, "active": len(sessions), "worst": worst}))
        return
    if not answer:
        line = "off (not running)"
    elif worst:
        model = next(one for one in worst["shares"] if one["level"] == worst["level"])
        others = sum(session["level"] != "ok" for session in unmuted[1:])
        parts = [worst["level"].upper(), model["model"], worst["project"] and f"in {worst['project']}"]
        parts += [model["figure"] and f"- {model['figure'].partition(' (')[0]}", f"(+{others} more)" if others else ""]
        line = " ".join(filter(None, parts))
    else:
        line = f"ok, {len(sessions)} active" if answer["ready"] else "reading history"
    # tmux takes # as the start of a style or a format.
    print(f"overthink: {line}".replace("#", "_"))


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
