"""Everything that writes to a cluster."""
