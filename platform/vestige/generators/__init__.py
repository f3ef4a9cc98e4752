"""Image generators as places to erase from."""
