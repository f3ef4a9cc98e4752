"""Diffusion models that turn an embedding back into a face, for Semantic Residual."""
