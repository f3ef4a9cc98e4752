"""Backups, and restoring one without bringing anybody back."""
