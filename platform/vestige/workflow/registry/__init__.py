"""Take models in, and follow their versions and copies."""
