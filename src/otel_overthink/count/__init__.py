"""The one place that counts and judges. It does no I/O: records go into an `Engine`, and events come out."""
