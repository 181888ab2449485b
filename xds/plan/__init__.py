"""What cross-zone traffic costs today, and what would cut it."""
