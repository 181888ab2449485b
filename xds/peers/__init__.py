"""What replicas tell each other, since each hears only from its own proxies."""
