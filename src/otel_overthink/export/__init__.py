"""What leaves the collector: Prometheus text, OTLP and notifications."""
