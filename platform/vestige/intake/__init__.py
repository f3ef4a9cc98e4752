"""Take in photos and requests from files."""
