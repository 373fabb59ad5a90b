"""`run`: wires the logs to the store, and the store to everything that leaves it."""
