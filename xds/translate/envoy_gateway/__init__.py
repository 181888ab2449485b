"""Envoy Gateway's Gateways, and which of their clusters take endpoints from us."""
