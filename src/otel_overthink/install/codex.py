"""Codex's hooks, which share hooks.json with the person's own."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from otel_overthink import APP
from otel_overthink.agents.codex import NAME, agent_folder
from otel_overthink.errors import UserError
from otel_overthink.install.addon import MARK, AddOn, Server, own_files, read, source

Json = dict[str, Any]
# The first two time a request, but cannot show a message. None is async, since that message would reach the model.
EVENTS = ("PreModelRequest", "PostModelRequest", "UserPromptSubmit", "PostToolUse", "Stop", "Interrupt")
SCRIPT = f"{APP}-hook.py"
TIMEOUT_SECONDS = 3


def _script(server: Server | None) -> str:
    settings = f"SETTINGS = {server.settings if server else {}!a}"
    text = re.sub(r"(?m)^SETTINGS = .*", lambda _: settings, source("codex_hook.py"))
    return f"# {MARK} {NAME}`; `{APP} uninstall {NAME}` removes it.\n{text}"


def _command(script: Path) -> str:
    words = [sys.executable, "-I", "-S", str(script.absolute())]
    if sys.platform == "win32":
        return subprocess.list2cmdline(words)
    # With exec, the script's parent is Codex. Without the tests, a missing script would give status 2, which blocks.
    return f"test -x {shlex.quote(words[0])} && test -r {shlex.quote(words[-1])} && exec {shlex.join(words)} || true"


def _is_ours(hook: object) -> bool:
    return isinstance(hook, dict) and SCRIPT in str(hook.get("command"))


def _parse(path: Path, text: str) -> Json:
    try:
        found: Json = json.loads(text)
        for groups in found.get("hooks", {}).values():
            if not (isinstance(groups, list) and all(isinstance(one.get("hooks", []), list) for one in groups)):
                raise ValueError("hooks must be lists")
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f"{path} cannot be parsed as Codex's hooks, so it is left as it is") from None
    return found


def _with_hook(groups: list[Json], wanted: Json | None) -> list[Json]:
    """Ours stays where it is, or goes last, because Codex remembers its trust in a hook by position."""
    kept = []
    for group in groups:
        hooks = []
        for hook in group.get("hooks", []):
            if not _is_ours(hook):
                hooks.append(hook)
            elif wanted:
                hooks.append(wanted)
                wanted = None
        if hooks or not group.get("hooks"):
            kept.append(group | {"hooks": hooks} if hooks else group)
    return [*kept, {"hooks": [wanted]}] if wanted else kept


def _hooks_file(path: Path, hook: Json | None) -> str | None:
    text = read(path)
    found = {} if text is None else _parse(path, text)
    before, after = found.get("hooks", {}), {}
    for event in dict.fromkeys([*before, *EVENTS]):
        groups = _with_hook(before.get(event, []), hook if event in EVENTS else None)
        if groups or before.get(event) == []:
            after[event] = groups
    if after == before:
        return text
    found["hooks"] = after
    if found == {"hooks": {}} and not path.is_symlink():
        return None
    indent = re.search(r"\n([ \t]+)", text or "")
    ending = "\n" if text is None or text.endswith("\n") else ""
    return json.dumps(found, indent=indent[1] if indent else 2, ensure_ascii=False) + ending


def _contents(server: Server | None) -> dict[Path, str | None]:
    script, hooks = agent_folder() / SCRIPT, agent_folder() / "hooks.json"
    hook = {"type": "command", "command": _command(script), "timeout": TIMEOUT_SECONDS} if server else None
    return own_files({script: _script(server)}, server) | {hooks: _hooks_file(hooks, hook)}


ADD_ON = AddOn(NAME, agent_folder, _contents, "Restart Codex, and trust the new hooks when it asks.")
