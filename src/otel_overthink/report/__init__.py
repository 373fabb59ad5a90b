"""Commands that read the logs and print: they need no collector."""
