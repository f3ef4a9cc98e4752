"""Keep each training set's index true to its files, and erase people from it."""
