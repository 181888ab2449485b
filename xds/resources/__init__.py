"""Each xDS resource as a pure function of the objects and of who asks."""
