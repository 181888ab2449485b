"""The status page: its files, and the JSON that it polls."""
