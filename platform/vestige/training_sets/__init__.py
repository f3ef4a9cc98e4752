"""Training sets, where they lie. Vestige keeps an index of each, and no copy."""
