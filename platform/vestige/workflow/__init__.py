"""All that spans subjects. `stages.py` shows a case's way from top to bottom."""
