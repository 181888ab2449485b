"""Turns YAML and JSON into the typed objects, or into problems."""
