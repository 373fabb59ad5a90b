"""What the commands put into other programs' folders: an add-on for each agent, and the service."""

from otel_overthink.install import claude_code, codex, opencode, pi

ADD_ONS = (pi.ADD_ON, claude_code.ADD_ON, opencode.ADD_ON, codex.ADD_ON)
