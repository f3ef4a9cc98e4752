"""Who learnt from whom: a record that only grows, and belongs to weights and not to people."""
