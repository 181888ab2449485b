"""Inputs that no object states: demand from load reports, and ramps."""
