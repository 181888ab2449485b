"""What clients got, from the access logs of all replicas' proxies."""
