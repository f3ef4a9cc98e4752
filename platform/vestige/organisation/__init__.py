"""The organisation that runs the installation, and its first use."""
