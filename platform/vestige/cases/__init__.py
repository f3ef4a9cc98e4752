"""The life of an erasure request."""
