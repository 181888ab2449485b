"""Objects from a live cluster."""
