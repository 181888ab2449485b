"""The state of each backend and route, for the log, the metrics and the page."""
