"""A request's work in outside systems."""
