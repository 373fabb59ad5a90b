"""Tells a person: in the terminal, on the desktop, or through Apprise."""
