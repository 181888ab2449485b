"""The rules of a route, and the upstreams that they lead to."""
