"""What workers do with a case."""
