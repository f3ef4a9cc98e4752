"""Calls to other machines, and the list of those that may be called."""
