"""Who and what may come in, and whom Vestige may call."""
