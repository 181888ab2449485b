"""What is wrong with the objects, and what their status says. No I/O."""
