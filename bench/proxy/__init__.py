"""What a control plane's configuration costs a real Envoy, and how that Envoy then behaves."""
