"""Turns changes into paced rounds of pushes."""
