"""Gateways, their listeners and fleets, and the routes that attach to them."""
