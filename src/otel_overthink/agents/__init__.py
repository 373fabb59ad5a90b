"""One module for each agent's log formats. They turn records into replies and turns, and do no output."""

from otel_overthink.agents import (
    atif,
    claude_code,
    cline,
    codex,
    copilot,
    cursor,
    devin,
    gemini_cli,
    grok,
    kimi,
    openclaw,
    opencode,
    pi,
    qwen_code,
)

AGENTS = (
    pi.AGENT,
    copilot.AGENT,
    devin.AGENT,
    claude_code.AGENT,
    codex.AGENT,
    opencode.AGENT,
    qwen_code.AGENT,
    gemini_cli.AGENT,
    kimi.AGENT,
    grok.AGENT,
    cline.AGENT,
    openclaw.AGENT,
    cursor.AGENT,
    atif.AGENT,
)
READERS = {reader.name: reader for agent in AGENTS for reader in agent.readers}
AGENT_OF_READER = {reader.name: agent.name for agent in AGENTS for reader in agent.readers}
