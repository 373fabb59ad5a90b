"""The plain records and the rules that judge them. Every other package imports this one, and it imports none."""
