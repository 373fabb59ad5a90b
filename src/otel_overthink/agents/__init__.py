"""One module for each agent's log formats. They turn records into replies and turns, and do no output."""
