"""One module for each agent's log formats. They turn records into replies and turns, and do no output."""

from otel_overthink.agents import atif, copilot, devin, pi

AGENTS = (
    pi.AGENT,
    copilot.AGENT,
    devin.AGENT,
    atif.AGENT,
)
READERS = {reader.name: reader for agent in AGENTS for reader in agent.readers}
AGENT_OF_READER = {reader.name: agent.name for agent in AGENTS for reader in agent.readers}
