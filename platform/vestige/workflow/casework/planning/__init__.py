"""Plan an erasure, approve it, and change or repeat it."""
