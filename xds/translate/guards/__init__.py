"""Closes routes and listeners whose access control is not in force."""
