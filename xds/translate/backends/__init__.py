"""Services and Backends: their endpoints, TLS, backups, demand and drains."""
