"""Pi's extension."""

from pathlib import Path

from otel_overthink import APP
from otel_overthink.agents.pi import agent_folder
from otel_overthink.install.addon import AddOn, Server, own_files, script


def _contents(server: Server | None) -> dict[Path, str | None]:
    return own_files({agent_folder() / "extensions" / f"{APP}.js": script("pi", server, "node.js", "pi.js")}, server)


ADD_ON = AddOn("pi", agent_folder, _contents, "Restart Pi, or type /reload in it.")
