"""Who is asking, and which records are theirs."""
