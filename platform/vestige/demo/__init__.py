"""A whole erasure, on real photos and a real model."""
