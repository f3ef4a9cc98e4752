"""The pages. Each parses, calls one function, and shows its result."""
