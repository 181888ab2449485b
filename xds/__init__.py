"""zonewise: an xDS control plane that gives each proxy priorities for its own location."""
