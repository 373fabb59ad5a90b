"""The HTTP side: metrics, the live page, and what agents and applications post."""
