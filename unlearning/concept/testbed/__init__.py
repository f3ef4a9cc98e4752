"""A small Stable Diffusion pipeline that knows some drawn, fictional people."""
