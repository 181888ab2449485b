"""The current objects, and the values derived from them. Work follows the change."""
