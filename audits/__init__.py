"""Evidence of what an erasure left behind."""
