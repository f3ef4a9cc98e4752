"""How a request ends, and what can follow."""
