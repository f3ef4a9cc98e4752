"""Real worker processes under a stream of requests."""
