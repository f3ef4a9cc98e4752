"""Take people in."""
