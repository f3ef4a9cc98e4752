"""Outside systems that hold faces, and erasing somebody from those that can be reached."""
