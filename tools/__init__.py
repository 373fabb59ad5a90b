"""Development scripts. None of this is installed."""
