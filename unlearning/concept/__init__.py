"""Erase a person or another concept from a text-to-image model."""
