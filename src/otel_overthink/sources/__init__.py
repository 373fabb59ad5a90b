"""Joins `tail` to `agents`: finds the logs, tells their formats and reads them. `scan` and `run` share it."""
