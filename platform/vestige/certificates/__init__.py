"""Issuing and verifying certificates."""

import warnings

# pyHanko imports cryptography's DSA classes, which we never use.
warnings.filterwarnings("ignore", message="DSA is deprecated")
