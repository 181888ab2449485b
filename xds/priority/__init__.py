"""From endpoints, a policy and a location to priorities, each with its reason. No I/O."""
