"""Erasure from face recognisers."""
