"""Erasure from the text-to-image testbed."""
