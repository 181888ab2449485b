"""What replicas ask each other."""
