"""Writes the files for Prometheus, Alertmanager, Grafana and Compose, for the thresholds in force."""
