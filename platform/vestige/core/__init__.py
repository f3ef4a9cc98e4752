"""Plumbing that knows no subject."""
