"""Runs a fleet of proxies for each Gateway, and knows those proxies by their tokens."""
