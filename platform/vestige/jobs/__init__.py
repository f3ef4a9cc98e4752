"""Work that a worker does, under a lease."""
