"""What a proxy gets and why, and what each mode would do."""
