"""Exact erasure by shards, measured on the LFW testbeds."""
