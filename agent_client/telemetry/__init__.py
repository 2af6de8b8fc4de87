"""What a run tells: Prometheus metrics, its log, progress on the terminal, and reports."""
