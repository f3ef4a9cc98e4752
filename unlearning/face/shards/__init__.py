"""Exact erasure: each shard of the people is fine-tuned alone, and the changes are averaged."""
