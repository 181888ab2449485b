"""Which policy applies to a backend, a listener or a route."""
