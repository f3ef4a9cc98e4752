"""The audit of face recognisers."""
