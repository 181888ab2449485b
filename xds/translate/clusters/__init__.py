"""The Envoy clusters of an upstream, with their health checks and retries."""
