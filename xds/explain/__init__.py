"""What a proxy is sent and why, and what a drain would move."""
