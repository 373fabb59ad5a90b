"""OpenCode's plugin, for versions 1 and 2."""

from pathlib import Path

from otel_overthink import APP
from otel_overthink.agents.reader import folder_from
from otel_overthink.install.addon import MARK, AddOn, Server, own_files, script

_NPMRC = f"""\
# {MARK} opencode`; `otel-overthink uninstall opencode` removes it.
# Once it has a plugin, OpenCode 1 draws nothing until npm has run in this folder.
# With no network, npm's retries would take 70 seconds at every start.
fetch-retries=0
"""


def _folder() -> Path:
    return folder_from("XDG_CONFIG_HOME", "~/.config") / "opencode"


def _contents(server: Server | None) -> dict[Path, str | None]:
    plugins, npmrc = _folder() / "plugins", _folder() / ".npmrc"
    contents = {
        plugins / f"{APP}.js": script("opencode", server, "node.js", "opencode-toast.js", "opencode.js"),
        # Version 1 does not look in folders.
        plugins / APP / "tui.js": script("opencode", server, "node.js", "opencode-toast.js", "opencode-tui.js"),
    }
    if not npmrc.is_symlink() and (not npmrc.exists() or MARK.encode() in npmrc.read_bytes()[:500]):
        contents[npmrc] = _NPMRC
    return own_files(contents, server)


ADD_ON = AddOn("opencode", _folder, _contents, "Restart OpenCode.")
