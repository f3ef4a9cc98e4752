"""Issuing and verifying certificates."""

import logging
import warnings

# pyHanko imports cryptography's DSA classes, which we never use.
warnings.filterwarnings("ignore", message="DSA is deprecated")
# It logs a traceback for each failure that we report in a sentence, or expect.
logging.getLogger("pyhanko").setLevel(logging.CRITICAL)
