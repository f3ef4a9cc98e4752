"""Embeddings by person, behind one interface."""
