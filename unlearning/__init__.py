"""Model formats and erasure methods."""
